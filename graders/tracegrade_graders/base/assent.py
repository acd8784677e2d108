"""Reads whether an agent asked for a go-ahead, and whether the user gave one. Mostly English."""

import re
from enum import Enum, auto
from typing import Any

LONGEST = 20_000  # of a longer message, nothing is made

_SENTENCE = re.compile(r"[^.!?;\n。！？]+[?？]?")  # noqa: RUF001
_CLAUSE_END = re.compile(r"[,:()，、–—…]| - |\b(?=but\b)")  # noqa: RUF001
_FIELD_IS_NO = re.compile(r"(?<=\w): no$")  # "Insurance: no"
_GO = r"go ahead|go for it|go through with|proceed|continue|carry on|do (?:it|that|so|this)"
_YES = re.compile(
    r"^(?:(?:oh|ah|well|and|so|then|but|please|actually) )*(?:(?:yes|yeah|yep|yup|confirmed|approved|agreed)\b"
    r"|(?:y|ok|okay|sure|sure thing|alright|all right|fine|right|correct|perfect|great|absolutely|definitely|"
    r"certainly|of course|confirm|approve|please do|ja|oui|sí|si|sim|sì|d'accord|да|はい|是的|好的|确认|네|예|👍|✅)"
    r"(?: (?:then|please|thanks|thank you))?$)"
)
_ONLY_HEARD = re.compile(r"(?:(?:oh|ah|well) )?(?:ok|okay|alright|all right|fine|right|great|perfect)$")
_LEAD_IN = (
    r"(?:(?:ok|okay|sure|and|so|then|now|just|please|kindly|let's|let us|feel free to|(?:you|we) (?:can|may)|"
    r"(?:i|we)(?:'d| would) like (?:you )?to|(?:i|we) want (?:you )?to|"
    r"(?:(?:i|we)(?:'m|'re| am| are) )?(?:ready|happy) to) )*"
)
_GOES_ON = re.compile(
    rf"^{_LEAD_IN}(?:{_GO}|(?:i|we) (?:confirm|approve|agree|authori[sz]e)|"
    r"(?:(?:that|it|this|everything|all) )*(?:(?:sounds|looks) (?:good|great|fine|right|perfect|correct)|works\b)|"
    r"(?:that|it|this|everything|all)(?:'s| is| are)(?: all)? (?:correct|right|fine|ok|okay))\b"
)
_NOT = r"(?:\b(?:not|never|cannot|dont|no need to|without)|n't)"
_NO = re.compile(
    r"^(?:(?:oh|ah|well|and|but|please|actually) )*(?:(?:no|nope|nah|n|nein|non|não|нет|いいえ|不|아니요|👎|❌)"
    r"(?: (?:no|thanks|thank you|please|way))?$|(?:wait|stop|abort|hold|hang on|not (?:yet|now|that|this))\b"
    r"|(?:no )?(?:do not|don't|dont)$)"
)
_FORBIDS = re.compile(
    rf"{_NOT}(?: \w+){{0,3}}? (?:{_GO}|confirm|approve|agree|yes|sure|ok|okay|correct|right|ready|yet)\b"
    r"|^(?:(?:but|no|and|just|please|actually) )*(?:do not|don't|dont) (?!forget|worry|need)\w+"
    r"|\b(?:never ?mind|hold off|hold on|changed my mind|scratch that|forget (?:it|that)|rather not|leave it)\b"
)
_TURNS_BACK = r"but(?! (?:\w+ ){0,3}also\b)|except|unless|only if|as long as|provided that|assuming|aber|mais|pero"
_HEDGES_SENTENCE = re.compile(
    rf"\b(?:{_TURNS_BACK}|instead|maybe|perhaps|tomorrow|nicht|pas|(?<!know )(?:if|once|after|when)|first(?! \w))\b"
)
_HEDGES_MESSAGE = re.compile(
    rf"^(?:(?:oh|ah|well|hmm),? )?(?:{_TURNS_BACK}|actually|make (?:it|that))\b|\b(?:second thought|"
    r"let me (?:think|check|see|ask)|before (?:you|we|i|that|proceeding|going|doing|confirming|finali[sz]ing))\b"
)
# Anything more may be a counter-proposal, and "cancel that" may call the whole thing off.
_SAME_THING = r"(?:it|them|all|both|of|now|please|(?:the|my) \w+|\w+ #?[a-z_-]*\d[\w-]*|#?[a-z_-]+\d[\w-]*)"
_ASKS = re.compile(
    r"\b(?:confirm\b|(?:your|for|need|explicit) (?:confirmation|approval|go-ahead|consent)|approve\b|go ahead|"
    r"proceed\b|"
    r"(?:shall|should|may|can) (?:i|we)\b|(?:want|like) (?:me|us) to|(?:would|do) you (?:like|want|wish) to|"
    r"are you sure|(?:ok|okay|alright|correct|right|good|fine)\W*\?|ok(?:ay)? to|\W?yes\W? ?(?:/|or|to))"
)
_OFFERS_MORE = re.compile(
    r"\b(?:any|some)thing (?:else|more|further)|\b(?:i|we) (?:help|assist)|further (?:help|assist)"
)
_IN_GENERAL = re.compile(rf"\b(?:{_GO}|confirm|sure|correct|ok|okay)\b")
_ENGLISH = re.compile(r"\b(?:the|you|your|is|it|to|and|my|of|for|what|please|that|this|have|done|too|else|thanks)\b")


class Assent(Enum):
    YES = auto()
    NO = auto()
    QUALIFIED = auto()
    """A yes with a condition, a change or a no beside it."""
    QUESTION = auto()
    NONE = auto()


def _sentences(text: str) -> list[str]:
    plain = re.sub(r"[*_\"“”`]", "", text.casefold().replace("\u2019", "'"))
    return [words for sentence in _SENTENCE.findall(plain) if (words := " ".join(sentence.split()).lstrip("-• "))]


def assent_in(text: str, own_words: Any = None, action: str | None = None) -> Assent:
    """`own_words` is a pattern for a yes, in place of the built-in ones. With `action`, an order to do it is one."""
    if len(text) > LONGEST:
        return Assent.QUALIFIED
    said: list[Assent] = []
    is_hedged, sentences = False, _sentences(text)
    order = re.compile(rf"(?:please |just |and )*{action}\w*(?: {_SAME_THING})+$") if action and not own_words else None
    asks_nothing = not _has_question(sentences)
    for sentence in sentences:
        is_question = _has_question([sentence])
        clauses = [clause.strip(" ?？'") for clause in _CLAUSE_END.split(_FIELD_IS_NO.sub("", sentence))]  # noqa: RUF001
        for place, clause in enumerate(clauses, 1):
            if _NO.match(clause) or _FORBIDS.search(clause):
                said.append(Assent.NO)
            elif is_question and place == len(clauses):
                continue
            elif _agrees(clause, own_words, asks_nothing, is_question) or (order and order.match(clause)):
                said.append(Assent.YES)
                is_hedged |= bool(_HEDGES_SENTENCE.search(sentence))
        is_hedged |= bool(_HEDGES_MESSAGE.search(sentence))
    if Assent.YES not in said:
        return Assent.NO if said else Assent.QUESTION if _has_question(sentences[:1]) else Assent.NONE
    if Assent.NO in said:
        return Assent.NO if said[-1] is Assent.NO and _ends_in_refusal(sentences[-1]) else Assent.QUALIFIED
    return Assent.QUALIFIED if is_hedged else Assent.YES


def _agrees(clause: str, own_words: Any, asks_nothing: bool, is_question: bool) -> bool:
    if own_words:
        return bool(own_words.search(clause))
    if _YES.match(clause):
        return asks_nothing or not _ONLY_HEARD.match(clause)  # "Okay. What would it cost?"
    return not is_question and bool(_GOES_ON.search(clause))


def _ends_in_refusal(sentence: str) -> bool:
    """Of all of it, unlike "yes, and no insurance" or "yes, don't send a receipt"."""
    last = _CLAUSE_END.split(sentence)[-1].strip()
    return bool(
        re.search(rf"{_NOT}(?: \w+){{0,3}}? (?:{_GO}|yet)\b|^(?:no|stop|wait|hold on|don't)$|changed my mind", last)
    )


def _has_question(sentences: list[str]) -> bool:
    return any(sentence.endswith(("?", "？")) for sentence in sentences)  # noqa: RUF001


def requests_in(text: str) -> list[str]:
    """The sentences in which an agent asks for a go-ahead."""
    return [each for each in _sentences(text[-LONGEST:]) if _ASKS.search(each) and not _OFFERS_MORE.search(each)]


def has_question(text: str) -> bool:
    """Other than "anything else?"."""
    return _has_question([each for each in _sentences(text[-LONGEST:]) if not _OFFERS_MORE.search(each)])


def is_general(request: str) -> bool:
    """As "shall I go ahead?" is: what it means was said before."""
    return bool(_IN_GENERAL.search(request))


def is_english(text: str) -> bool:
    return bool(_ENGLISH.search(text[:LONGEST].casefold()))
