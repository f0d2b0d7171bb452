"""Wording as data: the words and phrases that the rules look for, in a folder for each topic."""

from loopwatch_core.lexicon.matching import Lexicon, clear_on_change, own_languages, use
from loopwatch_core.lexicon.rules import LexiconRule

__all__ = ["Lexicon", "LexiconRule", "clear_on_change", "own_languages", "use"]
