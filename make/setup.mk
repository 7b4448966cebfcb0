# System packages, which tools/packages lists.
#
# This happens while make reads its files, not in a rule: the other fragments ask the compiler and pkg-config
# questions as they are read, and rules run in parallel.

SETUP_GROUPS = build dist test demo lint fuzz mpi
.PHONY: $(SETUP_GROUPS:%=setup-%)
$(SETUP_GROUPS:%=setup-%):
	@:

GOALS := $(or $(MAKECMDGOALS),all)
GROUPS_TO_INSTALL := $(sort $(patsubst setup-%,%,$(filter test demo setup-%,$(GOALS))))
GROUPS_TO_CHECK := $(if $(filter-out clean dist uninstall,$(GOALS)),build lua) \
  $(if $(filter lint lint-%,$(GOALS)),lint test) \
  $(if $(filter sanitize% test-%,$(GOALS)),test) $(if $(filter fuzz fuzz-%,$(GOALS)),fuzz) \
  $(if $(filter test-install,$(GOALS)),dist)
IS_DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))

# $(call packages,ACTION,GROUPS)
packages = $(shell CC='$(CC)' tools/packages $(1) $(2) >&2)$(if $(filter 0,$(.SHELLSTATUS)),,$(error missing packages))

ifneq ($(if $(IS_DRY_RUN),,$(GROUPS_TO_INSTALL)),)
$(call packages,install,build lua $(GROUPS_TO_INSTALL))
endif
$(call packages,check,$(GROUPS_TO_CHECK))
