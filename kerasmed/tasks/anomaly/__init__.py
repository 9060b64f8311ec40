"""Finding brain lesions without lesion labels, by cycle translation."""
