"""Hides credentials, e-mail addresses, card numbers and phone numbers when a key is shown.

`/reset?token=0f9e8d7c` reads `/reset?token=__credential_5d1c09a7e3b2f468__`. The digits are a keyed
digest of what was hidden, so different keys stay different, and nothing that is stored changes.
Every search looks only a bounded way ahead, so masking takes linear time.
"""

import hashlib
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from consumer.keys import CUT, MAX_STORED_BYTES, Key, as_bytes, split_shortened, start_of

# The names of secrets. Each is matched against the words of a name, as in `db_password`.


def words_of(name: str) -> str:
    """Returns a name in lower case with underscores, so `X-ApiKey` becomes `x_api_key`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return "_".join(re.findall("[a-z0-9]+", spaced))


def _ending(words: str) -> re.Pattern[str]:
    """Returns a pattern for names that end in one of `words`, or in a variant like `pwd_hash`."""
    variant = r"_?(?:\d|value|hash|base|b64|base64|plain|string|new|old|confirm|confirmation)"
    return re.compile(rf"(?:{words})(?:{variant})?$")


PASSWORD_NAME = _ending(
    r"pass_?(?:word|wd|phrase|code)|pwd|secret|(?:secret|private)_?key|\bpw|_pw"
)
"""Any value after one of these names is a secret, and it may have spaces."""
_API_KEY_NAME = _ending(
    r"api_?key|(?:access|auth|api|refresh|bearer|private)_?token|\bcv[vc]|_cv[vc]"
)
"""Any value after one of these names is a secret."""
_PIN_NAME = _ending(r"(?:\b|_)(?:pass|pin|pin_?code|t?otp|psk)")
"""These names may also count passes or number pins, so a secret needs four characters."""
_TOKEN_NAME = _ending(
    r"token|jwt|signature|credentials?|passwords|secrets|(?:\b|_)(?:sig|(?:access|account|app|auth"
    r"|consumer|license|encryption|functions|master|session|shared|signing|storage|subscription)_?key)"
)
"""These names also have harmless values, as in `token=USDC`."""
_SESSION_NAME = _ending(r"sess(?:ion)?_?id|session|(?:\b|_)(?:sid|auth)")
"""The value after one of these names is a secret only if it looks random."""
_HEADER_NAME = _ending("authorization|cookies?")
"""The value of one of these HTTP headers has several parts, and runs to the end of the line."""

# The grammar of a secret that has a name: a name, a separator and a value.

_NAME = re.compile(rb"(?<![\w.-])[\w.-]++")
_SEPARATOR = re.compile(
    rb"""(?:
        ["'] [\s,]{1,9} ["']? (?i:value) ["']? \s? [=:]  # name="password" value="x"
        | ";s:\d{1,4}: | "\r?\n\r?\n                     # PHP, and a multipart form
        | (?P<tag> (?: ["'] | (?:\s[\w:]{1,40}="[^"<>]{0,200}"){0,4} ) > (?:<!\[CDATA\[)? )
        | ["'\]]{0,3} [\s+]{0,40}
          (?: => | -> | := | ={1,3} | (?P<colon> :(?!:) (?:\s[|>]-?\s)? ) )
        | (?P<comma> ["'],(?=\s?["']) ) | \((?=["'])     # ("password", "x") and password("x")
        | (?P<space> (?:\s(?:is|was))? (?=\s) )          # --password x
    )
    (?: (?! (?<==) \s [\w.-]{1,40} = [^\s=] ) [\s+]{1,40} )?  # `password= user=a` has no value
    """,
    re.VERBOSE,
)
_SCHEME = re.compile(
    rb"(?i:bearer|basic|token|digest|negotiate|ntlm|oauth|api-?key|aws4-[\w-]{1,20})[ +]"
)
_OPENER = re.compile(rb"""(?:[bu]|Some\()?(["'`])(?:\1{1,2}(?=\w))?|(\[)|(\{)""")
_CLOSERS = {
    opener: re.compile(rb"%b(?!%b?\w)" % (re.escape(closer), re.escape(closer)))
    for opener, closer in ((b'"', b'"'), (b"'", b"'"), (b"`", b"`"), (b"[", b"]"), (b"{", b"}"))
}
_CLOSING = rb"""[\r\n] | </ | \]\]> | ["')}\]]{1,9} (?: [\s,;] | \Z )"""
_NEXT_PAIR = rb"""[\s&;,|]{1,9} (?: ["']? [\w.\[\]-]{1,40} ["']? \s? [=:] | (?<=\s)--?\w | \Z )"""
_END_OF_LINE = re.compile(rb"""[\r\n] | </ | ["')}\]]{1,9} (?: ,\s?["'] | \s- | \Z )""", re.VERBOSE)
_END_OF_PHRASE = re.compile(_CLOSING + b"|" + _NEXT_PAIR, re.VERBOSE)
_END_OF_WORD = re.compile(_CLOSING + b"|" + _NEXT_PAIR + rb"| [,;]?\s", re.VERBOSE)
_END_OF_ELEMENT = re.compile(rb"</|\]\]>")
_UNQUOTED_ENDINGS = {PASSWORD_NAME: _END_OF_PHRASE, _HEADER_NAME: _END_OF_LINE}
_LONGEST_VALUE = 256

_PLACEHOLDER = re.compile(
    rb"""[*\s<\[{"']*
         (?: null | nil | none | undefined | true | false | redacted | filtered | hidden | x{3,} )?
         [*\s>\]}"',;.]*
       | \$\{\w+\}""",
    re.VERBOSE | re.IGNORECASE,
)
_MESSAGE = re.compile(
    rb"""auth(?:entic|oriz)ation | changed | denied | empty | expired | failed | forbidden
       | incorrect | invalid | malformed | mismatch | missing | ok | refresh(?:ed)? | required
       | reset | unauthorized | unexpected | updated
       | (?: is | must | no | not | cannot | too | permission | invalid | missing ) [ ] [a-z ]+""",
    re.VERBOSE | re.IGNORECASE,
)
_SENTENCE = re.compile(rb"[A-Za-z][a-z]{1,14}[,:]? [a-z]{1,15}(?![\w=])")
_RANDOM = re.compile(rb"(?=.*\d)(?=(?:.*[A-Za-z]){2})|(?=\w{16})(?=.*[A-Za-z])")


class _Span(NamedTuple):
    """A span is a part of a key that has to be hidden."""

    start: int
    end: int
    kind: str


_ENCODED = re.compile(
    rb"""(?: %(?:25){0,3} | \\{1,8}(?:u00|x) | (?P<xml>&\#x0{0,6}) )
         (?P<hex>[0-9a-fA-F]{2}) (?(xml);?)
       | &\#0{0,6}(?P<decimal>1?\d\d); | &(?P<named>quot|apos|amp|lt|gt);
       | \\{1,15} (?P<letter>["'/nrt])""",
    re.VERBOSE,
)
_ENTITIES = {b"quot": b'"', b"apos": b"'", b"amp": b"&", b"lt": b"<", b"gt": b">"}
_CONTROLS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class _Unescaped:
    """This is a key without its percent-encoding, backslash escapes and XML entities.

    The grammar reads `text`, so it needs to know each character in only one spelling.
    """

    def __init__(self, key: bytes) -> None:
        text = bytearray()
        self.offsets: list[int] = []
        """For each byte of the text, and for its end, this has the place in the key."""
        position = 0
        for escape in _ENCODED.finditer(key):
            text += key[position : escape.start()]
            if escape["hex"] or escape["decimal"]:
                text.append(int(escape["hex"], 16) if escape["hex"] else int(escape["decimal"]))
            elif escape["named"]:
                text += _ENTITIES[escape["named"]]
            else:
                text += _CONTROLS.get(escape["letter"], escape["letter"])
            self.offsets += range(position, escape.start() + 1)
            position = escape.end()
        self.offsets += range(position, len(key) + 1)
        self.text = bytes(text + key[position:])

    def value_end(self, start: int, ending: re.Pattern[bytes], opened_at: int) -> int:
        """Returns where a secret's value ends in `text`, which is how far it has to be hidden.

        The separator or quote at `opened_at` opened the value. A character that is escaped more
        deeply than that one belongs to the value: `%26` ends a value after `%3D`, but not after
        `=`.
        """
        limit = start + _LONGEST_VALUE
        while end := ending.search(self.text, start, limit):
            if self._width(end.start()) <= self._width(opened_at):
                return end.start()
            start = end.start() + 1
        return len(self.text)

    def _width(self, at: int) -> int:
        """Returns how many bytes of the original key spell one byte of `text`: 3 for `%26`."""
        return self.offsets[at + 1] - self.offsets[at]


def _named_secrets(key: _Unescaped) -> Iterator[_Span]:
    """Yields the parts of a key to hide since a secret's name precedes them, as in `pwd=x`."""
    position = 0
    while name := _NAME.search(key.text, position):
        position = name.end()
        separator = _SEPARATOR.match(key.text, name.end())
        rule = _rule_for(name[0][-60:]) if separator else None
        if not (rule and separator and _separates(name, separator)):
            continue
        if span := _secret_value(key, name, separator, rule):
            yield span
            position = span.end


@lru_cache(maxsize=4096)
def _rule_for(name: bytes) -> re.Pattern[str] | None:
    """Returns the pattern for the kind of secret that a name like `db_pwd` suggests, if any."""
    words = words_of(name.decode())
    rules = (PASSWORD_NAME, _API_KEY_NAME, _PIN_NAME, _TOKEN_NAME, _SESSION_NAME, _HEADER_NAME)
    return next((rule for rule in rules if rule.search(words)), None)


def _separates(name: re.Match[bytes], separator: re.Match[bytes]) -> bool:
    """Tells whether the separator after a secret's name starts a value, unlike `/etc/passwd:`."""
    text = name.string
    before = text[max(name.start() - 2, 0) : name.start()]
    if separator["colon"]:  # not /etc/passwd: or //secret:8200
        return not re.fullmatch(rb"\S/", before)
    if separator["tag"]:
        return before != b"</" and b"<" in text[max(name.start() - 300, 0) : name.start()]
    if separator["comma"]:  # not a list of names, nor a composite key
        return name[0].startswith(b"-") or before.startswith(b"(")
    return True


def _secret_value(
    key: _Unescaped, name: re.Match[bytes], separator: re.Match[bytes], rule: re.Pattern[str]
) -> _Span | None:
    """Returns the span to hide after a secret's name and separator, or None if it is harmless."""
    text, start = key.text, separator.end()
    is_flag, is_spaced = name[0].startswith(b"-"), separator["space"] is not None
    is_parameter = text.endswith((b"?", b"&"), 0, name.start())
    opened_at = name.end() + max(len(separator[0].rstrip(b" +")) - 1, 0)
    if opener := _OPENER.match(text, start):
        start, opened_at = opener.end(), opener.end() - 1
        ending = _CLOSERS[opener[opener.lastindex or 0]]
    elif separator["tag"]:
        ending = _END_OF_ELEMENT
    elif is_flag or is_spaced or is_parameter:
        ending = _END_OF_WORD
    else:
        ending = _UNQUOTED_ENDINGS.get(rule, _END_OF_WORD)
    scheme = _SCHEME.match(text, start) if rule is not PASSWORD_NAME else None
    start = scheme.end() if scheme else start
    end = key.value_end(start, ending, opened_at)
    value = text[start : min(end, start + _LONGEST_VALUE)]

    if _PLACEHOLDER.fullmatch(value) or (name[0].endswith(b"PWD") and value.startswith(b"/")):
        return None
    if is_spaced and not is_flag:  # such a name is mostly a word of a sentence
        if rule is PASSWORD_NAME and b"pass" in name[0].lower():
            is_secret = opener is not None or _looks_random(value, 6)
        else:
            is_secret = _looks_random(value, 16)
    elif is_spaced and value.startswith(b"-"):  # the next flag
        is_secret = False
    elif separator["colon"] and not (opener or scheme):  # a message may follow, or more of a name
        is_sentence = rule not in (PASSWORD_NAME, _API_KEY_NAME) and _SENTENCE.match(text, start)
        is_name = rule is _SESSION_NAME and separator[0] == b":"
        is_harmless = is_sentence or is_name or _MESSAGE.fullmatch(value)
        is_secret = not is_harmless and _is_secret(value, rule)
    else:
        is_secret = scheme is not None or _is_secret(value, rule)
    return _Span(start, end, "credential") if is_secret else None


def _is_secret(value: bytes, rule: re.Pattern[str]) -> bool:
    """Tells whether a value is long or random enough to hide, after a name that matched `rule`."""
    if rule in (PASSWORD_NAME, _API_KEY_NAME):
        return True
    if rule is _PIN_NAME:
        return len(value) >= 4
    if rule is _SESSION_NAME:
        return _looks_random(value, 8) and b'":' not in value
    return len(value) >= 8 or _looks_random(value, 6) or b"=" in value


def _looks_random(value: bytes, least_length: int) -> bool:
    """Tells whether a value is long and mixed enough to be a generated token and not a word."""
    return len(value) >= least_length and _RANDOM.match(value) is not None


# What is private by its shape alone. In each pattern, the one group is what is hidden.

_CUT = CUT.encode() + rb"\Z"
"""A long key is stored without its end, which may be what tells a secret apart."""
_MASK = rb"__(?:email|credential|card|phone|key)_[0-9a-f]{16}__"
_TOKEN_PREFIXES = rb"""
    gh[pousr]_ | github_pat_ | gl(?:pat|dt|rt|rtr|cbt|agent|ptt|oas|imt|soat|ft|ffct|wt)- | glsa_
    | xox[a-z]- | xapp- | [rs]k_(?:live|test)_ | whsec_ | AIza | GOCSPX- | ya29\. | ATATT | PMAK-
    | shp(?:at|ca|pa|ss)_ | do[opr]_v1_ | hv[bs]\. | dckr_pat_ | sntry[su]_ | AGE-SECRET-KEY-
    # Ordinary names start like these too, so a long run of letters and digits has to follow.
    | (?: sk- | SG\. | npm_ | pypi- | hf_ | glc_ | gsk_ | xai- | dapi )
      (?= [\w.-]{0,40}? (?=[a-z]{0,40}[A-Z0-9]) [A-Za-z0-9]{12} )
"""
_CREDENTIALS = (
    rb"( eyJ[\w-]{6,500}+ (?: [\w.-]{0,256}+ %b | (?:\.[\w-]*+){2,4} ) )" % _CUT,  # a JWT
    rb"(?i:bearer) [ \t+]{1,9}+ (?! [A-Za-z][a-z_-]{0,24} "
    rb"(?:tion|ed|ing|ials?|tokens?|header|=) (?!\.?\w) )"  # not a word of a message
    rb"( [\w.~+/=%-]{8,} )",
    rb"(?i:basic) [ ] (?= [A-Za-z][a-z]{0,3}[A-Z0-9] ) ( (?:[A-Za-z0-9+/]{4}){2} [\w+/=]* )",
    rb"(?<![A-Za-z0-9]) ( (?:%b) [\w.-]{16,} )" % _TOKEN_PREFIXES,
    rb"(?<![A-Z0-9]) ( A[KS]IA[A-Z0-9]{16} )",
    rb"(?: hooks\.slack\.com/\w{1,20} | discord(?:app)?\.com/api/webhooks ) / ( [\w/-]{16,} )",
    rb"(?<!\d) \d{8,10} : ( AA[\w-]{30,} )",  # a Telegram bot
    rb"( -----BEGIN[A-Z ]{1,30}PRIVATE[ ]KEY (?s:.*) )",
    # A URL's user and password. Digits and a slash after the colon are a port.
    rb':// ( [^\s/:"\[]{0,256}+ : (?! \d{0,5}[/?\#;,] ) [^\s"]{1,256} (?: (?=@) | %b ) )' % _CUT,
    rb"(?<![\w.-]) ( [\w.-]{1,64}+ : (?!//) [^\s\"]{1,128} ) @"
    rb"(?: (?:tcp|unix)\( | (?!sha)[\w.-]{1,64}+:\d{2,5}\b )",  # the same without a scheme
    rb"jdbc:oracle:\w{1,9}: ( \w{1,64} / [^\s@]{1,128} ) @",
    rb"""(?i: identified [ ] (?: with [ ] \w{1,40} [ ] )? by ) [ ] ['"] ( [^'"]+ )""",  # SQL
    rb"""(?: [ ]-u[ ]? | --user[ =] ) ["']? (?!\d+:\d) ( [\w.@-]{1,64}+ : [^\s"']+ )""",  # curl
    rb"(?: (?:mysql|mariadb) [^\n]{0,100}? [ ]-p"
    rb" | (?:sshpass|docker[ ]login) [^\n]{0,100}? [ ]-p[ ]"
    rb""" | redis-cli [^\n]{0,100}? [ ]-a[ ] ) ( '[^']{1,256} | "[^"]{1,256} | \S+ )""",
)
_LOCAL_PART = rb"[\w.%+\x80-\xff-] [\w.%+'\x80-\xff-]{0,199}+"
_HOST = rb"[A-Za-z0-9.\x80-\xff-]"
_NO_DOMAIN = rb"""(?: service | socket | target | timer | mount | slice | scope | device
    | png | jpe?g | gif | webp | avif | svg | ico | css | m?js | json | html | tgz ) \b"""
_EMAIL = (
    rb"( %b (?<! (?<![\w.-]) git ) @"  # not git@github.com
    rb" (?! [\d.]{1,4}x\. | v?\d{1,9}\.\d )"  # not logo@2x.png or react@18.2.0
    rb" (?: %b{1,253} \. (?!%b) (?:xn--[a-z0-9-]+ | [A-Za-z\x80-\xff]{2,}) | %b{0,253} %b ) )"
) % (_LOCAL_PART, _HOST, _NO_DOMAIN, _HOST, _CUT)
_CARD = rb"""(?<![A-Za-z0-9]) (?<!\d\.) (?= (  # a look-ahead, since candidates may overlap
      (?= 4 | 5[1-5] | 2[2-7] | 35 | 6[0245] | 5018 | 6759 )
      (?: \d{16} | \d{4} (?:[ .+-]\d{4}){3} )
    | (?= 62 | 5018 | 6759 ) \d{19}  # UnionPay and Maestro
    | 3[47]\d\d [ +-]? \d{6} [ +-]? \d{5} | 3[068]\d\d [ +-]? \d{6} [ +-]? \d{4}
) (?! [A-Za-z0-9] | \.\d ) )"""
_PHONE = rb"""(?<![A-Za-z0-9])
    (?! \+1\d[03]0[ ] | \+\d{1,15}\.\d{1,15}+(?![.-]\d) )  # not a time zone, nor a fraction
    ( \+[1-9] (?: \d{9,14} | (?=\d{0,6}[ ().-]) (?: [ ().-]{0,2} \d ){7,14} (?!:\d) ) )
    (?![A-Za-z0-9])"""
_SHAPES = {
    "credential": re.compile(b"|".join(_CREDENTIALS), re.VERBOSE),
    "email": re.compile(_EMAIL, re.VERBOSE),
    "card": re.compile(_CARD, re.VERBOSE),
    "phone": re.compile(_PHONE, re.VERBOSE),
}
_ANY_MASK = re.compile(_MASK)
_CUT_WORD = re.compile(
    rb"(?:\+?\d[\d ()-]{4,22}|(?<![\w.%%+\\\x80-\xff-])[\w.%%+'\\\x80-\xff-]{1,64})%b" % _CUT
)
"""The last word of a shortened key may be the start of an address, a number or a token."""


def _has_check_digit(number: bytes) -> bool:
    """Tells whether a card number passes Luhn's check."""
    digits = [int(digit) for digit in reversed(re.findall(rb"\d", number))]
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _private_spans(key: bytes) -> list[_Span]:
    """Returns the parts of a key that have to be hidden, in order and without overlaps."""
    unescaped = _Unescaped(key)
    found = list(_named_secrets(unescaped))
    for kind, shape in _SHAPES.items():
        if kind == "email" and b"@" not in unescaped.text:  # this search is the slowest
            continue
        for match in shape.finditer(unescaped.text):
            if kind != "card" or _has_check_digit(match[1]):
                found.append(_Span(*match.span(match.lastindex or 0), kind))
    found = [_Span(unescaped.offsets[at], unescaped.offsets[end], kind) for at, end, kind in found]
    if unescaped.text != key:  # a URL's password escapes the very characters that would end it
        for match in _SHAPES["credential"].finditer(key):
            found.append(_Span(*match.span(match.lastindex or 0), "credential"))
    # Text that reads like a mask is hidden too, or it could pass for another key.
    found += (_Span(*match.span(), "key") for match in _ANY_MASK.finditer(key))
    spans: list[_Span] = []
    for span in sorted(found, key=lambda each: (each.start, -each.end)):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
        elif not key.startswith(b"@", spans[-1].end):  # a URL's host stays readable
            spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
    return spans


def private_kinds(key: Key) -> set[str]:
    """Returns what a masker would hide in a key: `credential`, `email`, `card` or `phone`."""
    return {span.kind for span in _private_spans(as_bytes(key))}


def is_masked(key: Key) -> bool:
    """Tells whether a key holds a mask, such as `__email_…__`, in place of private text."""
    return _ANY_MASK.search(as_bytes(key)) is not None


_MASK_KEPT_BYTES = 160
_KEY_OF_THIS_PROCESS = secrets.token_bytes(32)


@dataclass(frozen=True)
class Masker:
    """A masker returns a stored key as it may be shown: the same object, if it hides nothing."""

    digest_key: bytes | None = field(repr=False)
    """With None, the masker hides nothing."""

    @staticmethod
    def of(secret: bytes | None, cluster_id: str | None) -> "Masker":
        """Returns the masker that all instances and commands of a deployment have in common.

        Without a secret it uses the cluster's id, which is random, outlives any state, and is in
        none of the service's answers. With neither, masks hold for this process only.
        """
        return Masker(secret or (cluster_id or "").encode()[:64] or _KEY_OF_THIS_PROCESS)

    def __call__(self, key: Key) -> Key:
        """Returns the key with its credentials and personal data masked, unless masking is off."""
        return key if self.digest_key is None else _masked(as_bytes(key), self.digest_key) or key

    def given(self, key: Key) -> Key:
        """Masks a key that a user gave, unless it is masked already."""
        return key if is_masked(key) else self(key)


CLEAR = Masker(None)


@lru_cache(maxsize=16_384)  # the same keys lead in one snapshot after another
def _masked(key: bytes, digest_key: bytes) -> bytes | None:
    """Returns the key with a mask for each private part, or None if it has none."""

    def mask(kind: str, hidden: bytes) -> bytes:
        digest = hashlib.blake2b(hidden, key=digest_key, digest_size=8, person=b"mask")
        return f"__{kind}_{digest.hexdigest()}__".encode()

    text, key_digest = split_shortened(key)
    shown, position = b"", 0
    for start, end, kind in _private_spans(text):
        stop = len(key) if end == len(text) else end
        shown += text[position:start] + mask(kind, key[start:stop])
        position = stop
    cut_word = _CUT_WORD.search(text[position:]) if key_digest else None
    if not position and not cut_word:
        return None
    shown += text[position:][: cut_word.start() if cut_word else None]
    # The digest of a shortened key has no secret in it, so it would confirm a guess.
    if len(shown) > MAX_STORED_BYTES or (key_digest and position < len(key)):
        return start_of(shown.removesuffix(CUT.encode()), _MASK_KEPT_BYTES) + mask("key", key)
    return shown
