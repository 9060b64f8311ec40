"""Names for blocks, whose layers are named after them."""

import keras


def block_name(name: str | None, kind: str) -> str:
    """The given name, or else a new one, as Keras numbers its own layers."""
    return name or f"{kind}_{keras.backend.get_uid(kind)}"
