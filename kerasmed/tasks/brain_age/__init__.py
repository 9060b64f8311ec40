"""Brain age, and sex, from T1 MRI with SFCN (Peng et al. 2021)."""
