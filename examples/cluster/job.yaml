# Fills a shared cache from a Kubernetes indexed job. No GPU is needed.
#
#     kubectl apply -f job.yaml
#
# The image is the Dockerfile's `compiler` stage. The claim must be ReadWriteMany.
apiVersion: batch/v1
kind: Job
metadata:
  name: kfarm-precompile
spec:
  completionMode: Indexed
  completions: &shards 8
  parallelism: *shards
  backoffLimit: 8 # a pod that is retried finds its finished work in the cache
  podFailurePolicy:
    rules:
      - action: FailJob # a bad spec fails the same way every time
        onExitCodes: { operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: kfarm
          image: kfarm-compiler
          imagePullPolicy: IfNotPresent
          command: [kfarm, precompile, /kernels/kfarm.json, --shard, auto, --arch, sm_90]
          env:
            # Kubernetes gives each pod its index, but not the count: keep this equal to
            # `completions`.
            - { name: JOB_COMPLETIONS, value: "8" }
            - { name: KFARM_CACHE_DIR, value: /cache }
          resources:
            limits: { cpu: "8", memory: 16Gi } # the number of workers follows these
          volumeMounts:
            - { name: cache, mountPath: /cache }
      volumes:
        - name: cache
          persistentVolumeClaim: { claimName: kfarm-cache }
