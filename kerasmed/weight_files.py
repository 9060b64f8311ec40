"""Finding a backbone's ImageNet weights. This needs no TensorFlow, so a missing file is reported at once."""

from contextlib import suppress
from pathlib import Path

from kerasmed.errors import InputError

SUFFIXES = (".safetensors", ".h5", ".keras")


def find_weights(backbone: str, local: Path | None = None) -> Path:
    """The user's file, or else torchvision's weights from Hugging Face. Once they are cached, nothing is fetched."""
    if local:
        if not local.is_file() or local.suffix not in SUFFIXES:
            raise InputError(f"--weights must be a file ending in {' or '.join(SUFFIXES)}; {local} is not.")
        return local
    from huggingface_hub import hf_hub_download

    repository = f"timm/{backbone}.tv_in1k"
    with suppress(FileNotFoundError):
        return Path(hf_hub_download(repository, "model.safetensors", local_files_only=True))
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub raises its HTTP library's errors too
        raise InputError(
            f"The ImageNet weights of {backbone} could not be downloaded ({type(error).__name__}). Fetch "
            f"model.safetensors from https://huggingface.co/{repository}, and pass it as --weights."
        ) from error
