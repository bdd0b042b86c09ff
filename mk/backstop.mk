# A copy of the shim whose monitor intercepts no exception. See tests/payloads/backstop.

BACKSTOP := $(BUILD)/backstop

$(BACKSTOP)/monitor.so: MONITOR_LDFLAGS := --wrap=svm_enter
$(BACKSTOP)/monitor.so: $(call efi_objects,tests/payloads/backstop/svm_enter.c)

$(BACKSTOP)/monitor_enter.o: efi/monitor_enter.S $(BACKSTOP)/monitor.bin
	$(call step,CC)
	$(Q)$(CC) $(EFI_FLAGS) -DMONITOR_IMAGE='"$(BACKSTOP)/monitor.bin"' -c $< -o $@

$(BACKSTOP)/lbrshim.so: $(BACKSTOP)/monitor_enter.o \
		$(call efi_objects,efi/main.c $(filter-out efi/monitor_enter.S,$(SHIM_SOURCES)))
	$(link_efi)

test-programs: $(BACKSTOP)/lbrshim.efi
