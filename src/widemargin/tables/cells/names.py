"""What a column's name suggests, for the cases that its cells leave open."""

import re

_BREAKS = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+")


class Hint:
    """Whole words of a name, whether it is written `birth_date`, `BirthDate` or `Birth date`."""

    def __init__(self, words: str) -> None:
        self._pattern = re.compile(rf"\b(?:{words})\b")

    def __call__(self, name: str) -> bool:
        return self._pattern.search(_BREAKS.sub(" ", name).lower().strip()) is not None


_POSTCODE = r"((zip|post|postal|pin) ?(code|cd)|zip|postal|plz|postleitzahl|cep|zcta)$"
_CODE = rf"{_POSTCODE}|((?<!of )code|fips|naics|sic|sku|mcc|icd|upc|ean|isbn|barcode)$"
_COUNT = r"count|cnt|quantity|qty|units|(number|no) of|^(n|num)(?= )"
_MONEY = r"(price|cost|fee|fare|rent|salary|wage|income|revenue|spend|payment|charge|amount)s?"

is_postcode = Hint(_POSTCODE)
is_code = Hint(_CODE)
is_numbering = Hint(rf"{_CODE}|version|release|build|firmware|section|clause|diag|diagnosis")
is_class = Hint(
    rf"{_CODE}|(class|label|category|type|kind|group|cluster|segment|digit|letter|species|status"
    r"|id)$"
)
is_rate = Hint("per|by")  # as in pupils_per_class
is_band = Hint(r"(range|band|tier|bracket|level)$")
is_money = Hint(_MONEY)
is_count = Hint(_COUNT)
is_amount = Hint(
    rf"{_MONEY}|{_COUNT}|sales|total|age|weight|height|length|distance|duration|temperature"
    r"|years|months|weeks|days|hours|minutes|seconds"
)
is_signed = Hint(r"(profit|gain|loss|return|balance|change|payoff|winning|margin)s?|net|pnl|delta")
is_calendar = Hint(r"year|month|week|day|hour|minute|second")
is_duration = Hint(
    r"duration|dur|elapsed|length|lap|pace|split|runtime|uptime|downtime|wait|delay|spent|taken"
    r"|worked|played|(run|running|race|chip|net|total|travel|talk|hold|handle|response) time"
)
_KEY = r"( ?(id|no|nr|num|number|code|key|name))"
_SUBJECT = r"^(patient|subject|participant|speaker|respondent|customer|hospital|store|shop|school)"
is_subject = Hint(rf"{_SUBJECT}{_KEY}?$")
is_owner = Hint(
    rf"{_SUBJECT}$|(id|uuid|guid|pid|uid|mrn|serial)$|^id\b"
    r"|^(subj|person|individual|user|client|account|member|student|pupil|employee|author|writer"
    r"|player|driver|rater|animal|mouse|donor|household|clinic|site|cent(er|re)|lab|company|firm"
    r"|device|machine|sensor|engine|vehicle|station|batch|lot|session|recording|trial|case|group"
    rf"){_KEY}?$|{_SUBJECT}{_KEY}$"
)
is_time = Hint(r"^(t|time|timestamp|epoch|date|year|month|week|day|period|step|era)$|stamp$")
is_birth = Hint(r"birth\w*|dob|d o b|born|geburt\w*|naissance|nacimiento")
is_deadline = Hint(r"exp|expir\w+|due|matur\w+|until|end|ends|valid|renew\w*|deadline|retire\w*")
is_personal_number = Hint(
    r"((tele|cell)?phone|tel|telefono?|mobile|cell|fax|contact)( (no|nr|number))?$"
    r"|msisdn|ssn|social security|iban|passport|ip( ?addr| ?address)?$"
    r"|^(bank |credit )?(card|account|acct)$"
    r"|(card|cc|account|acct|licen[cs]e|insurance|tax|nhs) ?(no|nr|num|number)$|(national|tax) id"
)
is_personal_text = Hint(
    r"((first|last|full|given|family|sur|user|customer|client|patient|employee|student) ?name"
    r"|(home|street|billing|shipping|postal|mailing) ?address|password)$"
)
