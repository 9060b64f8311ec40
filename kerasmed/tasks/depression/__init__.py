"""Depression screening from facial behaviour with TDCN (Guo et al.)."""
