# The tests' multiboot2 kernels, from tests/kernels.

# Debian's own, whatever else is on PATH.
RUSTC := /usr/bin/rustc
KERNELS := $(BUILD)/kernels
KERNEL_FLAGS := -ffreestanding -fno-pic -fno-stack-protector -mcmodel=kernel -mno-red-zone \
	-mgeneral-regs-only
RUST_MANGLING_legacy :=
RUST_MANGLING_v0 := -C symbol-mangling-version=v0

$(KERNELS)/boot.o $(KERNELS)/small_pages_boot.o: tests/kernels/boot.S | $(AFTER_DEPS)
	$(call step,CC)
	$(Q)$(CC) -g $(if $(findstring small_pages,$@),-DSMALL_PAGES) -c $< -o $@

$(KERNELS)/cpp.o: tests/kernels/cpp_kernel.cpp | $(AFTER_DEPS)
	$(call step,CXX)
	$(Q)$(CXX) -g -O2 -Wall -Werror -fno-exceptions -fno-optimize-sibling-calls $(KERNEL_FLAGS) \
		-c $< -o $@

$(KERNELS)/rust_legacy.o $(KERNELS)/rust_v0.o: $(KERNELS)/rust_%.o: tests/kernels/rust_kernel.rs \
		| $(AFTER_DEPS)
	$(call step,RS)
	$(Q)$(RUSTC) --edition 2021 --crate-type lib --crate-name toy --emit obj -g -O -C panic=abort \
		-C relocation-model=static -C code-model=kernel -C no-redzone $(RUST_MANGLING_$*) $< -o $@

# Each is named reboot-REQUEST-SEQUEL-OPTIMISATION, after two functions of reboot_kernel.c.
REBOOTS := cf9-count-O0 cf9-print-O2 keyboard-draw-O0 keyboard-resume-O2 acpi-tsc-O2 acpi-draw-Os \
	table-port_delay-O2 cf9-halt-O2
reboot_part = $(word $(1),$(subst -, ,$*))

$(KERNELS)/reboot-%.o: tests/kernels/reboot_kernel.c | $(AFTER_DEPS)
	$(call step,CC)
	$(Q)$(CC) -g -Wall -Werror -ffunction-sections -fdata-sections $(KERNEL_FLAGS) \
		-DREQUEST=ask_by_$(call reboot_part,1) -DSEQUEL=then_$(call reboot_part,2) \
		-$(call reboot_part,3) -c $< -o $@

KERNEL_FILES := $(patsubst %,$(KERNELS)/%.elf,cpp rust_legacy rust_v0 small_pages \
	$(addprefix reboot-,$(REBOOTS)))

$(filter-out %/small_pages.elf,$(KERNEL_FILES)): $(KERNELS)/%.elf: $(KERNELS)/boot.o $(KERNELS)/%.o
$(KERNELS)/small_pages.elf: $(KERNELS)/small_pages_boot.o $(KERNELS)/cpp.o
$(KERNEL_FILES): tests/kernels/kernel.lds
	$(call step,LD)
	$(Q)$(LD) -n --gc-sections --no-warn-rwx-segments -T $(filter %.lds,$^) $(filter %.o,$^) -o $@

test-programs: $(KERNEL_FILES)
