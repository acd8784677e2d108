"""Reads whether a user's reply gives a go-ahead. Mostly English."""

import re
from enum import Enum, auto
from typing import Any

LONGEST = 20_000  # of a longer message, nothing is made
GO = r"go ahead|go for it|go through with|proceed|continue|carry on|do (?:it|that|so|this)|ship it"
NOT = r"(?:\b(?:not|never|cannot|dont|no need to|without)|n't)"

_SENTENCE = re.compile(r"(?:[^.!?;\n。！？]|(?<=\w)\.(?=\w))+[?？]?")  # noqa: RUF001
_MARKUP = re.compile(r"[*\"“”`\U0001f3fb-\U0001f3ff\ufe0f]|(?<![^\W_])_|_(?![^\W_])")
_CLAUSE_END = re.compile(r"[,:()，、–—…]| - |\b(?=but\b)")  # noqa: RUF001
_FIELD_IS_NO = re.compile(r"(?<=\w): no$")  # "Insurance: no"
_FILLER = r"(?:(?:oh|ah|well|and|so|then|but|please|actually) )*"
_COURTESY = r"then|please|pls|thanks?|thx|you|a lot|so much|very much|sir|bitte|merci|[👍✅🙏🙂😊]"
_PLAIN_YES = (
    r"y|ya|yea|sure|sure thing|absolutely|definitely|certainly|of course|affirmative|lgtm|confirm|confirmed|approve|"
    r"approved|accepted|agreed|please do|ja|oui|sí|si|sim|sì|d'accord|да|はい|是|是的|好的|可以|确认|네|예|👍|✅"
)
_YES = re.compile(
    rf"{_FILLER}(?:(?:ok|okay) )?(?:(?:yes+|yeah(?! right$)|yep|yup)\b(?![-/]| (?:and|or) no\b)"
    rf"|(?:{_PLAIN_YES})(?: (?:{_COURTESY}))*$)"
)
# These may only say that the user has heard: "Okay, I'll think about it."
_HEARD = r"k|kk|ok|okay|alright|all right|fine|right|correct|exactly|perfect|great|good|cool"
_ONLY_HEARD = re.compile(
    rf"{_FILLER}(?:(?:that|it|this|everything|all)(?:'s| is| are)(?: all)? )?(?:{_HEARD})"
    rf"(?: (?:{_HEARD}|{_COURTESY}))*$"
)
_ONLY_COURTESY = re.compile(rf"(?:(?:oh|ah|well|{_COURTESY})(?: |$))*$")
_DECLINES_POLITELY = re.compile(r"(?:that|it)(?:'s| is) (?:ok|okay|alright|all right|fine) thank")
_LEAD_IN = (
    r"(?:(?:ok|okay|sure|and|so|then|now|just|please|kindly|let's|let us|feel free to|(?:you|we) (?:can|may)|"
    r"(?:i|we)(?:'d| would) like (?:you )?to|(?:i|we) want (?:you )?to|"
    r"(?:(?:i|we)(?:'m|'re| am| are) )?(?:ready|happy) to) )*"
)
_GOES_ON = re.compile(
    rf"{_LEAD_IN}(?:(?:{GO})(?= (?:with|and|as|now|right away|for me|using|if|once|after|when|tomorrow)\b|"
    rf"(?: (?:{_COURTESY}))*$)|(?:i|we) (?:confirm|approve|authori[sz]e)\b|(?:i|we) (?:agree|accept)(?: to\b|$)|"
    r"(?:(?:(?:that|it|this|everything|all) )*(?:(?:sounds|looks) (?:good|great|fine|right|perfect|correct)|works)|"
    rf"that(?:'d| would) be (?:good|great|perfect))(?: (?:(?:to|for) (?:me|us)|{_COURTESY}))*$)"
)
_GOES_ON_TO = re.compile(
    rf"(?:{GO}) and (?!(?:{GO}|do|make|process|submit|use|confirm|complete|finali[sz]e|apply|start|get|let|thank))"
)
_POLITE_ORDER = re.compile(rf"(?:can|could|would|will) you (?:please |just )*(?:{GO})\b|why not\b")
_NO = re.compile(
    rf"{_FILLER}(?:(?:yeah )?(?:no+|nope|nah|n|nein|non|não|нет|いいえ|不|아니요|👎|❌)"
    r"(?: (?:no|thanks|thank you|please|way|i don't|i do not))?$|(?:no )?(?:wait|stop|abort|hold|hang on)\b"
    r"|not (?:yet|now|that|this|really)\b|(?:no )?(?:do not|don't|dont)$|(?:i )?(?:decline|refuse)$"
    r"|(?:(?:absolutely|definitely|certainly|of course) )?not$)"
)
_REFUSES = rf"{NOT}(?: \w+){{0,3}}? (?:{GO})\b|\b(?:do not|don't|dont)(?: \w+){{0,3}}? yet\b|changed my mind"
_FORBIDS = re.compile(
    rf"{_REFUSES}|{NOT}(?: \w+){{0,3}}? (?:confirm|approve|agree|yes|ready)\b|{NOT}(?: \w+)? sure(?: yet| about \w+)?$"
    rf"|^(?:(?:no|that|this|it)(?:'s| is)? ?)*(?:{NOT}(?: quite)? (?:ok|okay|correct|right)|wrong)$"
    r"|^(?:(?:but|no|and|just|please|actually) )*(?:do not|don't|dont) (?!forget|worry|need)\w+"
    r"|\b(?:never ?mind|hold off|hold on|scratch that|forget (?:it|that)|rather not|leave it)\b"
)
_ENDS_IN_REFUSAL = re.compile(rf"{_REFUSES}|^(?:no|no wait|stop|wait|hold on|don't|not yet)$")
_NEGATES = re.compile(rf"{NOT}\b(?! (?:wait|forget|worry))|\bno$")
_TURNS_BACK = (
    r"but(?! (?:\w+ ){0,3}also\b)|however|although|except|unless|only if|as long as|provided that|assuming|"
    r"aber|mais|pero"
)
_HEDGES_SENTENCE = re.compile(
    rf"\b(?:{_TURNS_BACK}|instead|maybe|perhaps|tomorrow|later|next (?:week|month)|nicht|pas|half|wrong|"
    r"(?<!know )(?:if|once|after|when)(?! (?:you (?:can|could|would|don't mind)\b|will\b))|first(?! \w))\b"
    r"|, (?:only|just) (?!to\b)|\bkeep (?:it|them)\b"
    r"|\b(?:what|how much|why|which)\b[^,]{0,200}\?$"  # "Yes, what is the fee?"
)
_HEDGES_MESSAGE = re.compile(
    rf"^(?:(?:oh|ah|well|hmm),? )?(?:{_TURNS_BACK}|actually|make (?:it|that)|if it)\b|\b(?:second thought|"
    r"let me (?:think|check|see|ask|talk)|think (?:about it|it over)|(?:instead|though)$|"
    r"(?:speak|talk|transfer me) (?:to|with) an? (?:human|person|manager)|cancel (?:the|my|that) request|"
    r"before (?:you|we|i|that|proceeding|going|doing|confirming|finali[sz]ing))\b"
)
_THING = re.compile(r"(?<!\S)(?:(?:the|my) \w+|(?:\w+ #?|#|(?=[a-z]))(?=[a-z_-]*\d)[\w-]+)")
_SAME_THING = frozenset({"it", "them", "all", "both", "of", "now", "please"})


class Assent(Enum):
    YES = auto()
    NO = auto()
    QUALIFIED = auto()
    """A yes with a condition, a change or a no beside it."""
    QUESTION = auto()
    NONE = auto()


def sentences_in(text: str) -> list[str]:
    """In lower case, and without markup. Some agents answer in JSON, with their line ends escaped."""
    plain = _MARKUP.sub("", text.casefold().replace("\u2019", "'").replace("\\n", "\n"))
    return [words for sentence in _SENTENCE.findall(plain) if (words := " ".join(sentence.split()).lstrip("-• "))]


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？"))  # noqa: RUF001


def assent_in(text: str, action: str, own_words: Any = None, *, takes_orders: bool = False) -> Assent:
    """`action` is a pattern for the verb of what is to be done, and `own_words` one for a yes, in place of the built-in
    ones. With `takes_orders`, an order to do it is a yes."""
    if len(text) > LONGEST:
        return Assent.QUALIFIED
    if not (sentences := sentences_in(text)):
        return Assent.NONE
    said: list[Assent] = []
    is_hedged = any(map(_HEDGES_MESSAGE.search, sentences)) or _declines(sentences[0], action)
    for sentence in sentences:
        clauses, before = _clauses(sentence), len(said)
        for place, clause in enumerate(clauses, 1):
            if _NO.match(clause) or _FORBIDS.search(clause):
                said.append(Assent.NO)
            elif (is_question(sentence) and place == len(clauses)) or _goes_elsewhere(clause, action):
                continue
            elif _agrees(clause, sentence, own_words) or (takes_orders and not own_words and _orders(clause, action)):
                said.append(Assent.YES)
                is_hedged |= bool(_NEGATES.search(clause))
        if own_words and len(said) == before and not is_question(sentence) and own_words.search(sentence):
            said.append(Assent.YES)  # the words span several clauses
        is_hedged |= Assent.YES in said[before:] and bool(_HEDGES_SENTENCE.search(sentence))
    if Assent.YES in said:
        if said[-1] is Assent.NO and _ENDS_IN_REFUSAL.search(_clauses(sentences[-1])[-1]):
            return Assent.NO  # of all of it, unlike "yes, and don't send a receipt"
        return Assent.QUALIFIED if is_hedged or Assent.NO in said else Assent.YES
    if said:
        return Assent.NO
    if is_question(sentences[0]):
        return Assent.NONE if _POLITE_ORDER.match(sentences[0]) else Assent.QUESTION
    return Assent.NONE if own_words else _in_acknowledgement(sentences)


def _clauses(sentence: str) -> list[str]:
    return [clause.strip(" ?？'") for clause in _CLAUSE_END.split(_FIELD_IS_NO.sub("", sentence))]  # noqa: RUF001


def _agrees(clause: str, sentence: str, own_words: Any) -> bool:
    if own_words:
        return bool(own_words.search(clause))
    return bool(_YES.match(clause) or (not is_question(sentence) and _GOES_ON.match(clause)))


def _in_acknowledgement(sentences: list[str]) -> Assent:
    """An "okay" is a yes only where the user says nothing more."""
    clauses = [clause for sentence in sentences for clause in _clauses(sentence)]
    others = [clause for clause in clauses if not _ONLY_HEARD.match(clause)]
    if len(others) == len(clauses):
        return Assent.NONE
    if _DECLINES_POLITELY.match(" ".join(clauses)):
        return Assent.QUALIFIED
    is_all = all(map(_ONLY_COURTESY.match, others)) and not any(map(is_question, sentences))
    return Assent.YES if is_all else Assent.QUALIFIED


def _declines(sentence: str, action: str) -> bool:
    """As "sure, I don't want the refund" does."""
    return bool(re.search(rf"(?:{NOT}|\bno|\bskip)(?: (?:want|need|an?|the|to))* {action}", sentence))


def _goes_elsewhere(clause: str, action: str) -> bool:
    """As "go ahead and keep it" does."""
    return bool(_GOES_ON_TO.search(clause)) and not re.search(rf"\b{action}", clause)


def _orders(clause: str, action: str) -> bool:
    """Anything more than the thing itself may be a counter-proposal, and "cancel that" may call the whole thing off."""
    if not (order := re.match(rf"(?:please |just |and )*{action}\w* ", clause)):
        return False
    return all(word in _SAME_THING for word in _THING.sub("", clause[order.end() :]).split())
