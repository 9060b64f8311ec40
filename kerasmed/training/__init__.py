"""The road that every task takes, from a cohort to an exported model."""
