# The monitor is a program of its own, which the shim carries as data. It is linked without gnu-efi,
# so it cannot call a boot service by mistake.

MONITOR_SOURCES := $(wildcard boot/monitor/*.[cS] boot/monitor/*/*.[cS])
MONITOR_LIBRARY_SOURCES := $(TRACE_SOURCES) $(X86_SOURCES) $(CONFIG_SOURCES) \
	$(filter-out boot/hook/stack_protector.c,$(wildcard boot/hook/*.c))

$(call efi_objects,$(MONITOR_SOURCES)): STACK_PROTECTOR := $(WITH_STACK_PROTECTOR)

$(BUILD)/efi/libmonitor.a: $(call efi_objects,$(MONITOR_LIBRARY_SOURCES))
	$(call step,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $^

# The second is a copy for the tests.
$(BUILD)/monitor.so $(BUILD)/backstop/monitor.so: $(call efi_objects,$(MONITOR_SOURCES)) \
		$(BUILD)/efi/libmonitor.a boot/monitor/monitor.lds
	$(call step,LD)
	$(Q)$(LD) -pie --no-dynamic-linker -z text -z noexecstack --no-warn-rwx-segments --gc-sections \
		--wrap=hw_rdmsr --wrap=hw_wrmsr $(MONITOR_LDFLAGS) -T $(filter %.lds,$^) $(filter %.o %.a,$^) -o $@

$(BUILD)/monitor.bin $(BUILD)/backstop/monitor.bin: %.bin: %.so
	$(call step,BIN)
	$(Q)objcopy -O binary -j .text -j .rodata -j .rela.dyn -j .data $< $@

$(call efi_objects,efi/monitor_enter.S): $(BUILD)/monitor.bin
$(call efi_objects,efi/monitor_enter.S): private EFI_FLAGS += -DMONITOR_IMAGE='"$(BUILD)/monitor.bin"'
