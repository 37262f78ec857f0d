__constant__ float filter[KF_filter_DIM0][KF_filter_DIM1];

// One thread for each output.
__global__ void convolution_plain(float *y, const float *x) {
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y;
    if (col >= KF_y_DIM1)
        return;
    double sum = 0;
    for (int dy = 0; dy < KF_filter_DIM0; dy++)
        for (int dx = 0; dx < KF_filter_DIM1; dx++)
            sum += double(x[(row + dy) * KF_x_DIM1 + col + dx]) * filter[dy][dx];
    y[row * KF_y_DIM1 + col] = sum;
}
