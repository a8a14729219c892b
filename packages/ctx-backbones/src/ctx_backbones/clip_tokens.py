"""Turns text into the tokens that an open_clip model was trained on, without the transformers package."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctx_backbones.weights import loading, model_file, optional_file


def tokenizer_files(source: str, text: dict[str, Any]) -> list[Path]:
    """Fetches what the tokenizer of this `text_cfg` reads: its vocabulary and then its settings, if it has them."""
    if not (publisher := text.get("hf_tokenizer_name")):
        return [model_file(source, text[key]) for key in ("tiktoken_bpe_path", "tiktoken_config_path") if text.get(key)]
    if not (Path(source).is_dir() or optional_file(source, "tokenizer.json")):
        source = publisher
    return [model_file(source, "tokenizer.json"), *filter(None, [optional_file(source, "tokenizer_config.json")])]


def load_tokenizer(source: str, config_path: Path, text: dict[str, Any]) -> Callable[[list[str]], Tensor]:
    files = tokenizer_files(source, text)
    with loading(files[0] if files else config_path, "tokenizer"):
        if text.get("hf_tokenizer_name"):
            return HubTokenizer(text, *files)
        import open_clip

        return open_clip.get_tokenizer(f"local-dir:{config_path.parent}")


class HubTokenizer:
    """As open_clip's HFTokenizer."""

    def __init__(self, text: dict[str, Any], vocabulary: Path, settings: Path | None = None) -> None:
        import tokenizers

        with ThreadPoolExecutor(1) as pool:  # a large vocabulary takes as long as this import, and needs no Python
            compiled = pool.submit(lambda: tokenizers.Tokenizer.from_str(vocabulary.read_text("utf-8")).compile())
            import open_clip
        self.text, options = text, text.get("tokenizer_kwargs", {})
        self.clean = open_clip.tokenizer.get_clean_fn(options.get("clean", "whitespace"))
        self.strips_sep = options.get("strip_sep_token", False)
        self.settings = {"sep_token": "[SEP]"} | (json.loads(settings.read_bytes()) if settings else {})
        self.tokenizer = compiled.result()

    def __call__(self, texts: list[str]) -> Tensor:
        length, pad = self.text.get("context_length", 77), self._id("pad")
        pad = self.text.get("pad_id", 0) if pad is None else pad
        clips = self.text.get("tokenizer_mode") == "clips"  # its class token comes last, after the padding
        tokens = torch.full((len(texts), length), pad)
        for row, sentence in zip(tokens, map(self.clean, texts), strict=True):
            ids: list[Any] = self.tokenizer.encode(sentence, add_special_tokens=not clips, padding=None).ids
            if clips:
                ids, row[-1:] = [self._id("bos"), *ids[: length - 3], self._id("eos")], torch.tensor(self._id("cls"))
            ids = ids if len(ids) <= length else [*ids[: length - 1], ids[-1]]
            row[: len(ids)] = torch.tensor(ids)
        if self.strips_sep and (sep := self._id("sep")) is not None:
            tokens[tokens == sep] = pad
        return tokens

    def _id(self, role: str) -> int | None:
        token: Any = self.settings.get(f"{role}_token")
        return self.tokenizer.token_to_id(token["content"] if isinstance(token, dict) else token) if token else None
