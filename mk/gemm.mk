# The sources of the module that `kfarm gemm tune` builds. kfarm finds them beside its worker.

GEMM_SOURCES := $(patsubst farm/gemm/module/%,$(BUILD)/share/kfarm/modules/cutlass-gemm/%, \
	$(wildcard farm/gemm/module/*))

all: $(GEMM_SOURCES)

$(BUILD)/share/kfarm/modules/cutlass-gemm/%: farm/gemm/module/%
	@mkdir -p $(@D)
	cp $< $@
