#include "protocol/dtype.h"

#include <string.h>
#include <strings.h>

static const struct dtype_info table[DTYPE_COUNT] = {
    [DTYPE_F64] = {"f64", 8, DTYPE_FLOATING, "double", NULL, "float64,fp64,double"},
    [DTYPE_F32] = {"f32", 4, DTYPE_FLOATING, "float", NULL, "float32,fp32,float,single"},
    [DTYPE_F16] = {"f16", 2, DTYPE_FLOATING, "__half", "cuda_fp16.h", "float16,fp16,half,__half"},
    [DTYPE_BF16] = {"bf16", 2, DTYPE_FLOATING, "__nv_bfloat16", "cuda_bf16.h",
                    "bfloat16,__nv_bfloat16"},
    [DTYPE_E4M3] = {"e4m3", 1, DTYPE_FLOATING, "__nv_fp8_e4m3", "cuda_fp8.h",
                    "float8_e4m3fn,float8_e4m3,fp8_e4m3,f8e4m3,fp8e4nv,float8e4nv,__nv_fp8_e4m3"},
    [DTYPE_E5M2] = {"e5m2", 1, DTYPE_FLOATING, "__nv_fp8_e5m2", "cuda_fp8.h",
                    "float8_e5m2,fp8_e5m2,f8e5m2,fp8e5,float8e5,__nv_fp8_e5m2"},
    [DTYPE_I8] = {"i8", 1, DTYPE_SIGNED, "signed char", NULL, "int8,int8_t,s8,char"},
    [DTYPE_I16] = {"i16", 2, DTYPE_SIGNED, "short", NULL, "int16,int16_t,s16,short"},
    [DTYPE_I32] = {"i32", 4, DTYPE_SIGNED, "int", NULL, "int32,int32_t,s32,int"},
    [DTYPE_I64] = {"i64", 8, DTYPE_SIGNED, "long long", NULL, "int64,int64_t,s64,long,long long"},
    [DTYPE_U8] = {"u8", 1, DTYPE_UNSIGNED, "unsigned char", NULL, "uint8,uint8_t,unsigned char"},
    [DTYPE_U16] = {"u16", 2, DTYPE_UNSIGNED, "unsigned short", NULL,
                   "uint16,uint16_t,unsigned short"},
    [DTYPE_U32] = {"u32", 4, DTYPE_UNSIGNED, "unsigned int", NULL,
                   "uint32,uint32_t,uint,unsigned,unsigned int"},
    [DTYPE_U64] = {"u64", 8, DTYPE_UNSIGNED, "unsigned long long", NULL,
                   "uint64,uint64_t,size_t,unsigned long long"},
    [DTYPE_BOOL] = {"bool", 1, DTYPE_BOOLEAN, "bool", NULL, "bool_,boolean"},
};

const struct dtype_info *dtype_info(enum dtype dtype) {
    return &table[dtype];
}

static bool is_listed(const char *list, const char *word) {
    size_t size = strlen(word);
    while (*list) {
        size_t listed = strcspn(list, ",");
        if (listed == size && strncasecmp(list, word, size) == 0)
            return true;
        list += listed + (list[listed] == ',');
    }
    return false;
}

bool dtype_parse(const char *text, enum dtype *dtype) {
    const char *dot = strrchr(text, '.');
    const char *word = dot ? dot + 1 : text;
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcasecmp(table[i].name, word) == 0 || is_listed(table[i].aliases, word)) {
            *dtype = (enum dtype)i;
            return true;
        }
    }
    return false;
}
