"""Checks that stored things get the features of the backbone that they were made with."""

from ctx_core.backbones import BackboneId
from ctx_core.errors import CtxError


def check_fingerprint(owner: str, wanted: BackboneId, found: BackboneId) -> None:
    """Features of unknown origin pass, if they have the right width."""
    if wanted.fingerprint and found.fingerprint and wanted.fingerprint != found.fingerprint:
        if wanted.name == found.name:
            raise CtxError(f"{owner} was made with {wanted.name}, which has changed since. Restore it, or start again.")
        raise CtxError(f"{owner} was made with the backbone {wanted.name}, not {found.name}. Use the same for both.")
    if wanted.width and found.width and wanted.width != found.width:
        raise CtxError(f"{owner} reads {wanted.width} channels, and these features have {found.width}.")
