"""Masks secrets and personal data in content, and cuts it to a bound.

`render` masks secrets, for content that the user asked to have sent, or that a model must still make sense of.
`render_private` masks personal data too, for whatever loopwatch itself keeps or shows.

Every pattern takes linear time: it starts at a literal or at the start of a run, or its repeats are bounded.
"""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Final

import msgspec

from loopwatch_core.caching import cached_property
from loopwatch_core.text import patterns
from loopwatch_core.text.excerpts import clip, encodable
from loopwatch_core.text.plain import Flattener

log = logging.getLogger(__name__)

HEAD: Final = 3072
TAIL: Final = 1024
MASK: Final = "***"
_MARGIN: Final = 4096  # masked too, so that a secret is not cut in two before it is recognised
_MASKS: Final = re.compile(r"\*\*\*|\[(?:email|iban|card|id|phone)\]")
_LONGEST_WORD: Final = 106  # that the next pattern matches
_LAST_WORD: Final = re.compile(r"(?:\d[\d ()-]{0,24})?[!-~]{1,80} ?$", re.ASCII)


_ALIKE: Final = str.maketrans("123456789 ", "000000000-")


def _outline(text: str) -> str:
    """In lower case, with 0 for every digit and a hyphen for a space."""
    return text.lower().translate(_ALIKE)


class _PrivatePattern:
    """One way in which something private is written. The pattern's first group stays, and the rest of the match goes.

    It is searched for only in text whose `_outline` holds one of `hints`, and compiled when that first happens.
    """

    def __init__(self, hints: str, pattern: str, mask: str = MASK, is_valid: Callable[[str], object] = bool) -> None:
        self.hints = list(map(_outline, hints.split()))
        self._source, self._mask, self._is_valid = pattern, mask, is_valid

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self._source, re.ASCII)

    def mask(self, text: str) -> str:
        return self._pattern.sub(self._replacement, text)

    def _replacement(self, found: re.Match[str]) -> str:
        return found[1] + self._mask if self._is_valid(found[0][len(found[1]) :]) else found[0]


# Where a word starts, also after a line break that JSON or a repr has written out.
_START: Final = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))"
# In JSON, in JSON inside a string, in a repr, a header or a query.
_IS: Final = r"""\\{0,4}["']?\s{0,3}(?:=>|[:=])\s{0,3}(?:b?\\{0,4}["'])?"""
_VALUE: Final = r"""(?:(?<=")(?:[^"\\]|\\[^"])+|(?<=')[^']+|[^\s"'\\&,;{}\[\]]+)"""
# What an error says about a secret, where the secret itself could stand.
_NO_VALUE: Final = (
    r"(?!(?:null|none|nil|undefined|true|false)\b(?![\w@#$%^&*!+=-])|(?<=: )(?:expired|invalid|missing|required"
    r"|field|must|not|no|is|has|was|the|this|cannot|too|empty|incorrect|revoked|malformed|signature|access|denied)(?![^\s.,]))"
)
_ARGUMENT: Final = r"""(?:"[^"]{1,200}"|'[^']{1,200}'|[^\s"'\\]+)"""

_SECRETS: Final = (
    _PrivatePattern("-----begin", r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)(?:[^-]|-(?!-))+"),
    _PrivatePattern("bearer basic", r"(?i)(\b(?:bearer|basic) )(?=[a-z]{0,20}[\d=._+/-]|\w{20})[\w.~+/=-]{8,}"),
    _PrivatePattern("authorization", rf"(?i)(authorization{_IS}(?:token|apikey|key|digest|bot) )[\w.~+/=-]+"),
    _PrivatePattern("://", r"(://[^\s/:@]{0,100}:)[^\s/]{1,200}(?=@)"),
    _PrivatePattern("cookie", r"""(?i)(cookie: {0,3})[\w.-]{1,100}=[^\s;"'\\]*(?:; ?[\w.-]{1,100}=[^\s;"'\\]*)*"""),
    _PrivatePattern(
        "pass pw secret token key authorization cookie credential sess cvv cvc",
        r"(?i)((?:passw(?:or)?[dt]|passphrase|passcode|[_-]pass|[_-]pw|pwd(?!=/)|secret|authorization|cookie"
        r"|(?<!unexpected )token|credentials?"
        r"|(?:api|access|private|secret|account|auth|signing|encryption|subscription|master)[_ -]?key"
        rf"|sessionid|sessid|\bcv[vc]2?){_IS}){_NO_VALUE}{_VALUE}",
    ),
    _PrivatePattern(
        "密码 密钥 口令 验证码 パスワード 비밀번호 contraseña senha пароль",
        rf"(?i)((?:密码|密钥|口令|验证码|パスワード|비밀번호|contraseña|senha|[пП]ароль)"
        rf"(?:{_IS}|[\uff1a是为は] ?))[!#-&(-+\--~]{{4,}}",
    ),
    _PrivatePattern(
        "pin otp code",
        rf"(?i)({_START}(?:pin|t?otp|(?:verification|security|[m2]fa|one.time|pin|otp).code)"
        rf"(?:{_IS}| is | ))\d{{4,8}}\b",
    ),
    # Whoever issued it: a long random word that the text calls a key. Keys of rows and of caches are no secrets.
    _PrivatePattern(
        "key token secret credential",
        r"(?i)((?<!cache )(?<!primary )(?<!duplicate )(?<!idempotency )(?<!object )(?<!page )"
        r"""\b(?:key|token|secret|credentials?)(?: is| was| provided| given)?:? \\?["'`]?)"""
        r"(?![\da-f]{8}-)(?=[\w+/=.-]{0,60}?[a-z\d]{16})(?=[\w+/=.-]{0,60}\d)[\w+/=.-]{16,}",
    ),
    _PrivatePattern("_key", r"""([A-Z]_KEY=["']?)(?=[\w+/=.-]{0,60}\d)[\w+/=.-]{16,}"""),
    _PrivatePattern("identified", rf"(?i)(identified by (?=[\"'])){_ARGUMENT}"),
    _PrivatePattern("password", r"""(?i:(\b(?:with|and|using) password ))(?=[A-Za-z]{0,40}[\d@#$%^&*_+=])[^\s"'\\]+"""),
    _PrivatePattern("<pass <secret <token <apikey", r"(?i)(<(?:password|secret|token|apikey)>)[^<]+"),
    _PrivatePattern(
        "sig key= code= appid=", r"(?i)([?&](?:amp;)?(?:sig|[\w-]{0,10}signature|key|code|appid)=)[\w%.~+/=-]{16,}"
    ),
    _PrivatePattern("--pass --token --secret --api-key", rf"(--(?:password|token|secret|api-key) +)(?!-){_ARGUMENT}"),
    _PrivatePattern("mysql mariadb sshpass", rf"(\b(?:(?:mysql|mariadb)[^\n]{{0,200}}? -p|sshpass -p ?)){_ARGUMENT}"),
    _PrivatePattern(
        "redis-cli login", rf"(\b(?:redis-cli[^\n]{{0,200}}? -a|docker login[^\n]{{0,200}}? -p) ){_ARGUMENT}"
    ),
    _PrivatePattern("curl", r"""(\s(?:-u ?|--user[ =])["']?[^\s:]{1,100}:)[^\s"'\\]+"""),
    # "The password is incorrect" has to stay readable, so a plain word is not taken for one.
    _PrivatePattern(
        "pass",
        r"""(?i)(\bpass(?:word|phrase|code) (?:is:? |was |(?=["'])))"""
        r"""(?:"[^"\n]{1,100}"|'[^'\n]{1,100}'|(?=[a-z]{0,40}(?:[\d@#$%^&*_+=]|[!?.-]\w))[^\s"'\\]+)""",
    ),
    _PrivatePattern(
        "hooks.slack /webhook",
        r"(hooks\.slack\.com/[a-z]{1,12}/|discord(?:app)?\.com/api/webhooks/|\.office\.com/webhook\w{0,2}/)[\w/@-]+",
    ),
    _PrivatePattern("telegram", r"(/bot)\d{6,12}:[\w-]{30,}"),
    # Tokens that their issuers mark with a prefix.
    _PrivatePattern(
        "sk- sk_ rk_ rk- ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glptt- glrt- hf_ xox xapp- akia asia aiza ya29. "
        "gocspx- eyj npm_ pypi- sg. shpat_ shpss_ dop_v1_ whsec_ xai- pplx- r8_ lsv2_ tvly- hvs. sq0 age-secret ltai "
        "gsk_ ntn_ lin_api_ dapi key- figd_ dckr_pat_",
        rf"(){_START}(?:(?:[sr]k[-_]|gl(?:pat|ptt|rt)-|GOCSPX-|ya29\.|hvs\.|lsv2_|tvly-|figd_|dckr_pat_"
        r"|sq0[a-z]{3}-)[\w-]{16,}"
        r"|(?:gh[pousr]|github_pat|hf|gsk|ntn|lin_api|whsec|shp(?:at|ss)|dop_v1|r8)_\w{20,}|(?:npm_|xai-|pplx-|dapi|key-)[A-Za-z\d]{30,}"
        r"|(?:xox[a-z]|xapp)-[\w-]{10,}|A[KS]IA[A-Z\d]{16}|LTAI[A-Za-z\d]{12,}|(?:AIza|pypi-AgE)[\w-]{30,}"
        r"|SG\.[\w-]{16,32}\.[\w-]{16,}|AGE-SECRET-KEY-1\w+|eyJ[\w-]{8,}(?:\.[\w-]+){0,2})",
        is_valid=re.compile(r"[A-Z\d]").search,  # so not `hf_download_model_weights`
    ),
)


def _is_card(written: str) -> bool:
    """Luhn's check digit, which nine in ten other numbers fail."""
    digits = [int(digit) for digit in reversed(written) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_iban(written: str) -> bool:
    """ISO 13616: with its first four characters moved to the end, it leaves 1 when divided by 97."""
    packed = written.replace(" ", "")
    return len(packed) >= 15 and int("".join(str(int(each, 36)) for each in packed[4:] + packed[:4])) % 97 == 1


def _is_chinese_id(written: str) -> bool:
    """ISO 7064 MOD 11-2."""
    digits = [10 if digit in "Xx" else int(digit) for digit in reversed(written)]
    return sum(digit << place for place, digit in enumerate(digits)) % 11 == 1


_NUMBER_START: Final = rf"(){_START}(?<!\d[.-])"
_NUMBER_END: Final = r"(?![A-Za-z\d]|[.-]\d)"
_NUMBER_IS: Final = r"""(?:[ _-]?(?:number|num|no|nr|is|was)|号码?|[是为\uff1a]|[\s"'\\:=#.]){0,8}"""

_PERSONAL_DATA: Final = (
    _PrivatePattern(
        "@ %40",
        r"()(?<![^\s\"'<>()\[\]{},;:=/\\|&?])(?!git@)[^\s\"'<>()\[\]{},;:=/\\|&?@]{1,200}(?:@|%40)"
        r"(?!\d(?:\.\d)?x\.|v?\d+\.\d)(?:[A-Za-z\d\xc0-\u052f-]{1,63}\.){1,8}(?!service\b)[A-Za-z]{2,24}\b",
        "[email]",
    ),
    _PrivatePattern(
        "00000000 0000-000",
        rf"(){_START}[A-Z]{{2}}\d\d(?:[A-Z\d]{{11,30}}|(?: [A-Z\d]{{4}}){{2,7}}(?: [A-Z]?\d[A-Z\d]{{0,2}})?)\b",
        "[iban]",
        _is_iban,
    ),
    _PrivatePattern(
        "0" * 17, rf"{_NUMBER_START}[1-8]\d{{5}}(?:19|20)\d{{9}}[\dXx]{_NUMBER_END}", "[id]", _is_chinese_id
    ),
    # The networks' prefixes and lengths: 16 digits, or 15 for American Express and 14 for Diners Club.
    _PrivatePattern(
        "0000-0000 00000000000000",
        rf"{_NUMBER_START}(?:(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d\d(?:[ -]?\d{{4}}){{3}}"
        rf"|3[47]\d\d[ -]?\d{{6}}[ -]?\d{{5}}|3[068]\d\d[ -]?\d{{6}}[ -]?\d{{4}}|62\d{{17}}){_NUMBER_END}",
        "[card]",
        _is_card,
    ),
    # Social security numbers of the US, Brazil's CPF, India's PAN, and national insurance numbers of the UK.
    _PrivatePattern(
        "000-00-0000 000.000.000 pan- 00-00-00- " + " ".join(f"0000{end} 0000-{end} -00-00{end}" for end in "abcd"),
        rf"{_NUMBER_START}(?:(?<!-)(?!000|666)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}"
        r"|\d{3}\.\d{3}\.\d{3}-\d\d|(?<=PAN )[A-Z]{5}\d{4}[A-Z]"
        rf"|[A-CEGHJ-PR-TW-Z]{{2}}(?: ?\d\d){{3}} ?[A-D]){_NUMBER_END}",
        "[id]",
    ),
    # A bare row of digits may be an order's id, so it needs a country code, a national form, or a word before.
    _PrivatePattern(
        "+0 000-000 000.0000 00-00-00-00-00",
        rf"{_NUMBER_START}(?:\+(?!\d+\.\d+(?![.\d]))[1-9](?:[ .()-]{{0,2}}\d){{8,14}}"
        r"|(?<!\d )0[1-9](?:\d{1,3} \d{3,4} ?\d{3,4}|(?: \d\d){4})(?! \d)"
        rf"|(?<!-)(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])\d{{3}}[.-]\d{{4}}){_NUMBER_END}",
        "[phone]",
    ),
    _PrivatePattern(
        "phone mobile tel 电话 手机",
        rf"(?i)((?:phone|\bmobile|\btel\b|电话|手机){_NUMBER_IS})\d(?:[ .()-]{{0,2}}\d){{6,14}}",
        "[phone]",
    ),
    _PrivatePattern(
        "ssn social passport national tax aadhaar cpf birth dob dni account licen",
        r"(?i)((?:\bssn|social.security|passport|national.id|tax.id|aadhaar|\bcpf|date.of.birth|birth.?date|\bdob\b"
        r"|\bdni\b|account.n(?:umber|o)|driv\w{2,4}\W{0,2}s?.licen[sc]e)"
        r"[^\d\n,;*\[]{0,16})\d(?:[ ./-]?\d){5,14}",
        "[id]",
    ),
)


_SECRET_HINTS: Final = [(hint, each) for each in _SECRETS for hint in each.hints]
_PRIVATE_HINTS: Final = _SECRET_HINTS + [(hint, each) for each in _PERSONAL_DATA for hint in each.hints]


def mask_private(text: str, also: Sequence[str] = ()) -> str:
    """The text without secrets, personal data, or what matches the user's regular expressions in `also`."""
    try:
        for pattern in also:
            text = patterns.replace(pattern, MASK, text)
    except TimeoutError:
        log.debug("a pattern to mask took too long, so the whole text is masked")
        return MASK
    return _masked(text, _PRIVATE_HINTS)


def render(value: object, head: int = HEAD, tail: int = TAIL) -> str:
    """Any value as text of bounded length, without secrets."""
    return _bounded(_masked(_text_of(value, head, tail), _SECRET_HINTS), head, tail)


def render_private(value: object, head: int = HEAD, tail: int = TAIL, also: Sequence[str] = ()) -> str:
    """Any value as text of bounded length, masked by `mask_private`."""
    return _bounded(mask_private(_text_of(value, head, tail), also), head, tail)


def mask_excerpt(text: str, cut_at: int, also: Sequence[str] = ()) -> str:
    """For a text that was cut to `cut_at` characters before. Half of a secret has no shape, so a cut word goes."""
    if len(text) >= cut_at - 1 and (word := _LAST_WORD.search(text, max(0, len(text) - _LONGEST_WORD))):
        return mask_private(text[: word.start()], also) + "…"
    return mask_private(text, also)


def longest_unmasked(text: str) -> str:
    """The longest part of a masked text that also stands in the original."""
    return max(_MASKS.split(text), key=len)


def _masked(text: str, hints: Sequence[tuple[str, _PrivatePattern]]) -> str:
    outline = _outline(text)
    for each in {each: None for hint, each in hints if hint in outline}:
        text = each.mask(text)
    return text


def _text_of(value: object, head: int, tail: int) -> str:
    is_text = issubclass(type(value), str)
    text = str.__str__(value) if is_text else msgspec.json.encode(Flattener().flatten(value)).decode()
    return clip(text, head + _MARGIN, tail + _MARGIN)


def _bounded(text: str, head: int, tail: int) -> str:
    return encodable(clip(text, head, tail))
