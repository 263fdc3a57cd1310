"""Pretrained encoders, found by name on the Hugging Face Hub or in a folder."""

from pathlib import Path
from typing import Self

from model.errors import HoaxwatchError
from model.schema import Section

WEIGHTS = ("config.json", "model.safetensors")


class Pretrained(Section):
    name: str
    """A repository on the Hub, or the absolute path of a folder with the same files."""
    revision: str | None = None
    """The repository's commit. With it, files that were downloaded once need no network."""

    @classmethod
    def pin(cls, name_or_folder: str) -> Self:
        """A folder by its absolute path, or a repository at its present commit."""
        if Path(name_or_folder).is_dir():
            return cls(name=str(Path(name_or_folder).resolve()))
        return cls(name=name_or_folder, revision=cls(name=name_or_folder).fetch("config.json").name)

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    def fetch(self, *files: str) -> Path:
        """The local folder that holds `files`, downloading those that are missing."""
        if self.is_folder:
            folder = Path(self.name)
            if missing := [file for file in files if not (folder / file).is_file()]:
                raise HoaxwatchError(f"the encoder folder {folder} lacks {', '.join(missing)}")
            return folder

        from huggingface_hub import hf_hub_download

        try:
            paths = [hf_hub_download(self.name, file, revision=self.revision) for file in files]
        except Exception as error:  # The client lets through whatever its HTTP library raises.
            cause = str(error).partition("\n")[0]
            raise HoaxwatchError(f"cannot download the encoder {self.name}: {cause}") from error
        return Path(paths[0]).parent
