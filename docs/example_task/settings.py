from kerasmed.training.settings import Settings as ScoreSettings  # noqa: F401 (subclass it to add flags)
