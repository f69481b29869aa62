"""Applies a decision's masks to its response, or to the stream that carried the response."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from scoregate_schemas.codec import Body, decode_json, encode_body
from scoregate_schemas.decision import Mask
from scoregate_schemas.errors import BrokenStreamError, InputError, MaskError, ProviderError
from scoregate_schemas.masking.edits import Edit, apply_edits
from scoregate_schemas.masking.fields import Field, group_fields, locate_edits
from scoregate_schemas.masking.logprobs import mask_logprobs
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.frames import decode_frame, replace_frame_data, split_frames


class ResponseMasker:
    """Each field that has the text of a masked field is masked too. Raises `MaskError`."""

    def __init__(self, adapter: ProviderAdapter, response: Body, masks: Sequence[Mask]) -> None:
        if not masks:
            raise MaskError("the decision has no masks")
        self._create_assembler = adapter.create_stream_assembler
        self._schema = adapter.response_schema
        self.masked_response: Body = decode_json(encode_body(response))
        groups = group_fields([self.masked_response], self._schema)
        texts = {f.path: f.text for fields in groups for f in fields if not f.is_logprobs}
        self._known_texts = set(texts.values())
        self._edits_by_text: dict[str, list[Edit]] = defaultdict(list)
        for mask in masks:
            text = texts.get(tuple(mask.path), "")
            if mask.start + len(mask.text) > len(text):
                raise MaskError("a mask is outside the response")
            self._edits_by_text[text].append(Edit(mask.start, mask.text))
        self._masked_texts = self._mask_texts(groups)
        self._mask_logprobs(groups)

    def mask_stream(self, released_frames: bytes, held_frames: bytes) -> bytes:
        """Return `held_frames` masked."""
        released_frames, held_frames = map(self._merge_frames, (released_frames, held_frames))
        released_events = list(map(_decode_event, split_frames(released_frames)))
        frames = split_frames(held_frames)
        events = list(map(_decode_event, frames))
        groups = group_fields([*released_events, *events], self._schema)
        self._mask_texts(groups)
        if released_events != list(map(_decode_event, split_frames(released_frames))):
            raise MaskError("a part of a masked value was already released")
        self._mask_logprobs(groups)
        masked_frames = b"".join(
            frame if event == _decode_event(frame) else replace_frame_data(frame, event)
            for frame, event in zip(frames, events, strict=True)
        )
        self._verify_stream(released_frames + masked_frames)
        return masked_frames

    def _merge_frames(self, frames: bytes) -> bytes:
        """This makes masking ten times as fast. It would remove the bytes of logprobs."""
        has_logprobs = b'"logprob"' in frames
        return frames if has_logprobs else self._create_assembler().merge_frames(frames)

    def _mask_texts(self, groups: Iterable[Sequence[Field]]) -> dict[str, str]:
        """Return the masked form of each field's text, and of each group's joined text."""
        masked_texts = {}
        for fields in groups:
            if not fields[0].is_logprobs:
                fragments = [field.text for field in fields]
                texts = self._mask_fragments(fragments)
                masked_texts["".join(fragments)] = "".join(texts)
                for field, text in zip(fields, texts, strict=True):
                    masked_texts[field.text] = text
                    if text != field.text:
                        field.write_text(text)
        return masked_texts

    def _mask_logprobs(self, groups: Iterable[Sequence[Field]]) -> None:
        for fields in groups:
            if fields[0].is_logprobs:
                mask_logprobs(fields, self._mask_tokens)

    def _mask_tokens(self, tokens: list[str]) -> list[str] | None:
        if (text := self._masked_texts.get("".join(tokens)) if tokens else "") is None:
            return None
        return [text[start:end] for start, end in pairwise([0, *accumulate(map(len, tokens))])]

    def _mask_fragments(self, fragments: list[str]) -> list[str]:
        edits_by_text = self._edits_by_text
        if (joined := "".join(fragments)) in self._known_texts:
            if joined not in edits_by_text:
                return fragments
            edits_by_text = {joined: edits_by_text[joined]}
        edits = locate_edits(fragments, edits_by_text)
        return list(map(apply_edits, fragments, edits, strict=True))

    def _verify_stream(self, frames: bytes) -> None:
        """A worker has checked `masked_response`, so the stream may deliver only its text."""
        assembler = self._create_assembler()
        try:
            assembler.feed(frames)
            delivered_texts = self._schema.list_response_strings(assembler.finish())
        except BrokenStreamError, ProviderError:
            raise MaskError("the masked stream is invalid") from None
        checked_texts = set(self._schema.list_response_strings(self.masked_response))
        for text in set(delivered_texts) - checked_texts:
            if not any(text in checked_text for checked_text in checked_texts):
                raise MaskError("the stream has a value in a form that cannot be masked")


def _decode_event(frame: bytes) -> Body:
    with suppress(InputError):  # an end marker
        return decode_frame(frame)
    return {}
