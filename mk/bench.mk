# The benchmarks. Other files add their programs to bench-programs.

.PHONY: bench bench-programs

bench-programs: all $(BUILD)/payloads/plant_rom.efi $(BUILD)/payloads/power_off.efi

bench: machine ## measure lbrdump and the shim beside their peers; BENCH=pt picks some
	@$(MAKE) -j$(JOBS) bench-programs
	@$(PYTHON) -m tests.bench $(BUILD)/bench $(BENCH)

$(BUILD)/bench/pt_decode: $(call host_objects,tests/bench/pt_decode.c) $(BUILD)/host/lbrdump.a
	$(call step,LD)
	$(Q)$(CC) $^ $(HOST_LIBS) -o $@

bench-programs: $(BUILD)/bench/pt_decode $(BUILD)/payloads/count_rom.efi \
	$(BUILD)/payloads/bts_count_rom.efi $(BUILD)/payloads/faults.efi \
	$(BUILD)/payloads/tell_count.efi
