"""Builds `FailedClaim` entries from the phrases that they locate."""


def locate_phrase(text, phrase, value=None):
    start = text.index(phrase)
    location = {"start": start, "end": start + len(phrase)}
    if value:
        value_start = text.index(value, start)
        location["value"] = [value_start, value_start + len(value)]
    return location


def build_evidence(text, phrase, value=None, source="document", index=0):
    return {"source": source, "index": index} | locate_phrase(text, phrase, value)


def build_claim(answer, phrase, cause, value=None, evidence=None):
    claim = locate_phrase(answer, phrase, value) | {"cause": cause}
    return claim | {"evidence": evidence} if evidence else claim
