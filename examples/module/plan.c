#include "row_sum.h"

int plan_blocks(int64_t rows, int resident_blocks, int waves) {
    int64_t blocks = (int64_t)resident_blocks * waves;
    return (int)(blocks < rows ? blocks : rows);
}
