# Compiles the kernels while the image is built, with no GPU. The final image has their binaries
# and no compiler. From the repository's root:
#
#     make dist
#     docker build -f examples/cluster/Dockerfile -t kernels .

FROM python:3.13-slim AS compiler
RUN pip install --no-cache-dir --no-deps --target /opt/kfarm/cuda \
    "nvidia-cuda-nvrtc==13.0.*" "nvidia-cuda-runtime==13.0.*" \
    "nvidia-cuda-cccl==13.0.*" "nvidia-cuda-crt==13.0.*"
COPY build/dist /opt/kfarm
COPY examples/rmsnorm /kernels
ENV PATH=/opt/kfarm/bin:$PATH

FROM compiler AS bundle
ARG ARCH=sm_80,sm_90
# The cache mount outlives the build, so the next one compiles only what changed.
RUN --mount=type=cache,target=/root/.cache/kfarm \
    kfarm precompile /kernels/kfarm.json --arch "$ARCH" && \
    kfarm bundle export /kernels.tar.zst /kernels/kfarm.json --arch "$ARCH"

FROM debian:stable-slim
ARG ARCH=sm_80,sm_90
COPY build/dist /opt/kfarm
COPY examples/rmsnorm /kernels
ENV PATH=/opt/kfarm/bin:$PATH KFARM_CACHE_DIR=/var/cache/kfarm
# The second command fails the build if any binary is missing.
RUN --mount=from=bundle,source=/kernels.tar.zst,target=/kernels.tar.zst \
    kfarm bundle import /kernels.tar.zst && \
    kfarm precompile /kernels/kfarm.json --arch "$ARCH" --cache-only
CMD ["kfarm", "tune", "/kernels/kfarm.json", "--cache-only"]
