"""Evidently fake secrets in the vendors' formats. No source file holds one as a literal."""

from base64 import urlsafe_b64encode


def build_fake_value(length, unit="FAKE0fake1"):
    return (unit * length)[:length]


def build_sample_tokens(text=build_fake_value, hex_digits=lambda n: build_fake_value(n, "0fa4e")):
    """Return pairs of kind and token. Both arguments return a string of the given length."""
    header = urlsafe_b64encode(b'{"alg":"HS256","typ":"JWT"}').decode()
    return [
        ("anthropic", f"sk-ant-api03-{text(93)}AA"),
        ("openai", f"sk-{text(48)}"),
        ("openai", f"sk-proj-{text(70)}_{text(40)}-{text(44)}"),
        ("openrouter", f"sk-or-v1-{hex_digits(64)}"),
        ("aws", f"AKIA{text(16).upper()}"),
        ("aws", f"ABSK{text(110)}=="),
        ("google", f"AIza{text(35)}"),
        ("google", f"GOCSPX-{text(28)}"),
        ("google", f"ya29.{text(120)}"),
        ("github", f"ghp_{text(36)}"),
        ("github", f"github_pat_{text(22)}_{text(59)}"),
        ("gitlab", f"glpat-{text(20)}"),
        ("slack", f"xoxb-{'12' * 6}-{'34' * 6}-{text(24)}"),
        ("slack", f"hooks.slack.com/services/T{text(8).upper()}/B{text(8).upper()}/{text(24)}"),
        ("discord", f"discord.com/api/webhooks/{'12' * 9}/{text(68)}"),
        ("stripe", f"sk_live_{text(24)}"),
        ("stripe", f"whsec_{text(32)}"),
        ("hugging-face", f"hf_{text(34)}"),
        ("groq", f"gsk_{text(52)}"),
        ("xai", f"xai-{text(80)}"),
        ("perplexity", f"pplx-{text(48)}"),
        ("replicate", f"r8_{text(37)}"),
        ("langsmith", f"lsv2_pt_{hex_digits(32)}_{hex_digits(10)}"),
        ("pinecone", f"pcsk_{text(6)}_{text(63)}"),
        ("npm", f"npm_{text(36)}"),
        ("pypi", f"pypi-AgE{text(150)}"),
        ("docker", f"dckr_pat_{text(27)}"),
        ("sendgrid", f"SG.{text(22)}.{text(43)}"),
        ("twilio", f"SK{hex_digits(32)}"),
        ("mailchimp", f"{hex_digits(32)}-us12"),
        ("shopify", f"shpat_{hex_digits(32)}"),
        ("square", f"sq0atp-{text(22)}"),
        ("digitalocean", f"dop_v1_{hex_digits(64)}"),
        ("databricks", f"dapi{hex_digits(32)}"),
        ("supabase", f"sbp_{hex_digits(40)}"),
        ("vault", f"hvs.{text(90)}"),
        ("atlassian", f"ATATT3{text(170)}={hex_digits(8)}"),
        ("linear", f"lin_api_{text(40)}"),
        ("notion", f"ntn_{text(46)}"),
        ("postman", f"PMAK-{hex_digits(24)}-{hex_digits(34)}"),
        ("grafana", f"glsa_{text(32)}_{hex_digits(8)}"),
        ("sentry", f"sntryu_{hex_digits(64)}"),
        ("telegram", f"{'12' * 5}:AA{text(33)}"),
        ("private-key", f"AGE-SECRET-KEY-1{text(58).upper()}"),
        ("jwt", f"{header}.eyJ{text(60)}.{text(43)}"),
    ]


def build_private_key(name="RSA PRIVATE KEY", line_count=3, text=build_fake_value):
    lines = [*(text(64) for _ in range(line_count)), f"{text(10)}=="]
    return "\n".join([f"-----BEGIN {name}-----", *lines, f"-----END {name}-----"])
