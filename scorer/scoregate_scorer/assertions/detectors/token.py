"""API keys and access tokens in the vendors' formats."""

import re
import string
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.shapes import find_long_runs
from scoregate_scorer.work_limit import enforce_work_limit

# A length is a minimum where vendors have extended their keys. Each format starts with a literal
# or a character set, which lets the regex engine skip it after one comparison.
_FORMATS = {
    "anthropic": r"sk-ant-[\w-]{20,}",
    "openrouter": r"sk-or-v1-[0-9a-f]{32,}",
    "openai": r"sk-[\w-]{20,}",
    "aws": r"A[KS]IA[A-Z0-9]{16}|ABSK[A-Za-z0-9+/]{60,}=*",
    "google": r"AIza[\w-]{30,}|GOCSPX-[\w-]{24,}|ya29\.[\w.-]{30,}[\w-]",
    "github": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "gitlab": r"gl(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{20,}(?:\.\w\w\.\w{9})?",
    "slack": r"x(?:ox[abeprs]|app)-\d[\w-]{16,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    "discord": r"discord(?:app)?\.com/api/webhooks/\d+/[\w-]{60,}",
    "stripe": r"[sr]k_(?:live|test)_\w{16,}|whsec_[A-Za-z0-9+/]{24,}=*",
    "hugging-face": r"hf_[A-Za-z0-9]{30,}",
    "groq": r"gsk_[A-Za-z0-9]{40,}",
    "xai": r"xai-[A-Za-z0-9]{60,}",
    "perplexity": r"pplx-[A-Za-z0-9]{40,}",
    "replicate": r"r8_[A-Za-z0-9]{35,}",
    "langsmith": r"lsv2_(?:pt|sk)_\w{32,}",
    "pinecone": r"pcsk_\w{50,}",
    "npm": r"npm_[A-Za-z0-9]{36,}",
    "pypi": r"pypi-AgE[\w-]{40,}",
    "docker": r"dckr_[po]at_[\w-]{24,}",
    "sendgrid": r"SG\.[\w-]{20,24}\.[\w-]{40,}",
    "twilio": r"SK[0-9a-f]{32}",
    "mailchimp": r"[0-9a-f]{32}-us\d\d?",
    "shopify": r"shp(?:at|ca|pa|ss)_[0-9a-fA-F]{32}",
    "square": r"sq0(?:atp|csp)-[\w-]{22,}",
    "digitalocean": r"do[opr]_v1_[0-9a-f]{64}",
    "databricks": r"dapi[0-9a-f]{32}(?:-\d)?",
    "supabase": r"sbp_[0-9a-f]{40}|sb_secret_[\w-]{22,}",
    "vault": r"hv[sbr]\.[\w-]{24,}",
    "atlassian": r"ATATT3[\w=-]{60,}",
    "linear": r"lin_api_[A-Za-z0-9]{40}",
    "notion": r"ntn_[A-Za-z0-9]{40,}",
    "postman": r"PMAK-[0-9a-f]{24}-[0-9a-f]{34}",
    "grafana": r"glsa_\w{41}|glc_[A-Za-z0-9+/]{32,}=*",
    "sentry": r"sntry[su]_[\w+/=]{60,}",
    "telegram": r"\d{8,10}:AA[\w-]{32,}",
    "private-key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    # Without the lookbehind, each "-eyJ" of a long run would start another scan of that run.
    "jwt": r"eyJ(?<![\w-][-_]eyJ)[\w-]{10,}+(?:\.[\w-]*+){1,3}\.[\w-]{8,}",
}
_KINDS = list(_FORMATS)
# The empty group after each format identifies it in `lastindex`.
_VENDOR_TOKEN = re.compile(
    "(?<![A-Za-z0-9])(?:{})(?![A-Za-z0-9])".format(
        "|".join(f"(?:{pattern})()" for pattern in _FORMATS.values())
    ),
    re.ASCII,
)
PLACEHOLDER = re.compile(
    r"[xX]{6}|(?:your|Your|YOUR)(?:[-_]|(?i:api|key|token|secret|access))"
    r"|(?i:placeholder|redacted|changeme)"
)
# Words and short numbers, as in an identifier or a path.
_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]{1,14}+|[A-Z]{1,14}+)?+\d{0,4}+(?:[-_./]|\Z))++")

_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_-+/.:=").encode()
_IS_TOKEN_CHARACTER = bytes(byte in _TOKEN_CHARACTERS for byte in range(256))
_MIN_TOKEN_CHARS = 20


def find_values(view: TextView) -> Iterator[Finding]:
    """Search only the long runs of token characters, which prose does not have."""
    for start, end in find_long_runs(view.shape, _IS_TOKEN_CHARACTER, _MIN_TOKEN_CHARS):
        enforce_work_limit()
        if view.text[start] == view.text[end - 1] == "_":  # Markdown emphasis
            end -= 1
        for match in _VENDOR_TOKEN.finditer(view.text, start, end):
            enforce_work_limit()
            if match.lastindex and not _is_placeholder(match[0]):
                yield Finding(*match.span(), _KINDS[match.lastindex - 1])


def is_vendor_token(value: str) -> bool:
    return bool(_VENDOR_TOKEN.fullmatch(value))


def _is_placeholder(value: str) -> bool:
    return bool(PLACEHOLDER.search(value) or _WORDS.fullmatch(value))
