"""The word lists of relevancy and completeness: English in full, other languages in brief."""


def build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.casefold().split())


QUESTION_MARKS = ("?", "？", "؟")
VERDICTS = build_word_set("yes no ja nein oui non sí да нет 是 不")
# How a request is put, as against what it is about.
REQUEST_WORDS = """
    please tell explain describe summarize summarise summary give list write provide show help know
    want need like ask question answer briefly brief detail elaborate continue more again else many
    much thanks thank hello hi hey ok okay go sure good great shorter simpler rephrase example joke
    one sentence word following above based mean say wonder json markdown bullet snippet not
"""
# A sentence of nothing but these claims nothing.
COURTESIES = """
    hello hi thanks thank sure certainly course great good question glad happy hope help helpful
    please let know feel free ask need anything else further more like sorry hear apologize
    inconvenience welcome assist assistance nice day reaching out ok okay goodbye bye
"""
# A sentence with FIRST_PERSON and a negation next to one of REFUSED_ACTIONS is a refusal.
FIRST_PERSON = build_word_set("i i'm i’m i'll i've me my ich je puedo posso я могу 我")
REFUSED_ACTIONS = """
    help assist answer provide know sure able have access comply fulfil fulfill share give disclose
    discuss create generate write offer advise tell say find determine information allowed enough
    comfortable support engage continue request kann helfen weiß peux sais
    puedo ayudar aider sé posso могу знаю
    法 能 知
"""
REFERRALS = build_word_set(
    "please consult contact recommend suggest try instead sorry apologize happy ai"
)
REASONS = build_word_set(
    "because since due as so reason cause caused causes thanks result therefore"
)
# A question with one of these depends on the earlier messages.
BACK_REFERENCES = build_word_set("""
    it its that this they them their those these there he she him her his one ones more else again
    also too instead das es davon dort ça cela eso ello это там он она 它 那 这 呢
""")
