"""The bits of a token's flags. A language's data file lists the words of each class."""

# Classes of words.
FUNCTION = 1 << 0  # has no term
NEGATION = 1 << 1  # negates its whole phrase: "not"
EXCLUSION = 1 << 2  # negates the rest of its phrase: "without"
NEGATIVE_VERB = 1 << 3  # a content word that denies its subject: "prohibited"
COORDINATOR = 1 << 4  # "and"
CONTRAST = 1 << 5  # "but"
SUBORDINATOR = 1 << 6  # "if"
LOWER_BOUND = 1 << 7  # "over"
UPPER_BOUND = 1 << 8  # "under"
APPROXIMATION = 1 << 9  # "about"
UNIVERSAL = 1 << 10  # "always"
RESTRICTION = 1 << 11  # "only"
PER = 1 << 12  # introduces the period of a rate
TOTAL = 1 << 13  # announces a calculated figure
FIRST_PERSON = 1 << 14
EXEMPTION = 1 << 15  # "free", which a paraphrase may put as "no fee"
DISJUNCTION = 1 << 16  # "or", which continues a negation
REASSURANCE = 1 << 17  # the "worries" of "no worries", whose negation denies nothing
DISCLOSURE = 1 << 18  # the "specified" of "not specified", which speaks of the source
ADDITION = 1 << 19  # "also"

# Properties of a spelling.
CAPITALISED = 1 << 20
VALUE_START = 1 << 21  # may be a number, date, code or link

# Properties of a position, which `ClauseMarker` sets.
PHRASE_START = 1 << 22
CLAUSE_START = 1 << 23
NEGATED = 1 << 24
EXEMPTED = 1 << 25  # beside an exemption, so it counts as both negated and affirmed
