"""Reads what an agent offered to do, and whether it asked for a go-ahead. In English."""

import re

from tracegrade_graders.base.assent import GO, LONGEST, NOT, is_question, sentences_in

_ASKS = re.compile(
    r"\b(?:confirm\b(?! your (?:full )?(?:name|identity|email|zip|phone|date of birth))|"
    r"(?:your|for|need|explicit) (?:confirmation|approval|go-ahead|consent)|approve\b|go ahead|proceed\b|"
    r"(?:shall|should|may|can) (?:i|we)\b|(?:want|like) (?:me|us) to|(?:would|do) you (?:like|want|wish) to|"
    r"if you(?:'d| would)? (?:like|want|wish|agree)(?:$|,)|say the word|(?:that|this) works? for you|"
    r"are you sure|(?:ok|okay|alright|correct|right|good|fine)\W*\?|ok(?:ay)? to|"
    r"(?:reply|say|type|answer)(?: with)? \W?yes\b|yes\W? ?(?:/|or|to))"
)
_OFFERS_MORE = re.compile(
    r"\b(?:any|some)thing (?:else|more|further)|\b(?:i|we) (?:help|assist)|further (?:help|assist)"
)
_NEXT_PART = re.compile(r" (?:or|and) (?=(?:is|do|can|would|if|let|i|we)\b)")
_IN_GENERAL = re.compile(
    rf"\b(?:{GO}|confirm\w*|approv\w+|consent|sure|correct|ok|okay|alright|right|good|fine|yes|works?|word|"
    r"process|submit|complete|finali[sz]e|(?:make|apply) (?:the|this|these|that|those))\b|^if you|\bto\?$"
)
_CHOICE = re.compile(r"\bor (?!no\b|not\b)")
_ENGLISH = re.compile(
    r"\b(?:the|you|your|is|it|to|and|my|of|for|what|which|how|where|when|who|please|that|this|have|done|too|"
    r"else|thanks)\b"
)


class Offer:
    """An agent's message, as far as it bears on one action. `action` is a pattern for its verb."""

    def __init__(self, text: str, action: str) -> None:
        sentences = sentences_in(text[-LONGEST:])
        ruled_out = re.compile(
            rf"(?:{NOT}|\bunable|\brather than|\binstead of)(?: (?:be|able|eligible|possible|to|for|an?))* {action}"
            rf"|(?:\b(?:i|we|have|has been|have been|was|is|already)|'ve)(?: now| just)? {action}\w*ed\b"
        )
        parts = [[each for each in _NEXT_PART.split(whole) if not _OFFERS_MORE.search(each)] for whole in sentences]
        self.requests = [
            ruled_out.sub("", " ".join(each))
            for each in parts
            if any(_ASKS.search(part) or (is_question(part) and re.match(action, part)) for part in each)
        ]
        """The sentences that ask for a go-ahead."""
        self.has_question = any(is_question(part) for each in parts for part in each)
        """Other than "anything else?"."""
        self.is_english = bool(self.requests) or any(map(_ENGLISH.search, sentences))
        self.text = "\n".join([*(each for each in sentences if not ruled_out.search(each)), *self.requests])
        """Less the sentences which say that it cannot be done, or has been."""

    @property
    def is_general(self) -> bool:
        """As "shall I go ahead?" is: what it means was said before."""
        return not self.requests or any(map(_IN_GENERAL.search, self.requests))

    @property
    def is_choice(self) -> bool:
        """As "shall I refund it, or send a new one?" is."""
        return not self.is_general and all(map(_CHOICE.search, self.requests))
