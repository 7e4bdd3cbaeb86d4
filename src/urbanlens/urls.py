"""Locate the secrets and the `${VARIABLE}` references in a URL."""

import re
from collections.abc import Callable

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
MASK = "***"

# The first alternative is a password with an unescaped "/", "?" or "#". A port is not one.
_USERINFO = re.compile(r"(://?)([^/?#:@\[]*:(?!:|\d+(?:[/?#]|$))[^@]*[/?#][^@]*|[^/?#]+)@")
_PARAMETER = re.compile(r"(?<=[?&#])(?:([^=&#]*)=(?!=*(?:[&#]|$)))?([^&#]+)")
_SECRET_NAME = re.compile(
    r"token|key|secret|sig$|signature|pass|pwd|auth|credential|session|jwt", re.IGNORECASE
)
# Parameters of OGC, ArcGIS, Socrata and Overpass services, which select data.
_PUBLIC_NAME = re.compile(
    r"\$?(service|request|version|type_?names?|layers?|(output)?format|srs(name)?|crs|bbox|"
    r"(cql_)?filter|where|select|(out)?fields|propertyname|geometry(type)?|coverageid|"
    r"file(name)?|path)",
    re.IGNORECASE,
)
# A short value, one word, or a number or date.
_PUBLIC_VALUE = re.compile(r".{1,7}|[A-Z]?[a-z]{1,15}|[\d.,-]{1,10}")


def replace_url_secrets(url: str, replace: Callable[[str, str], str]) -> str:
    """Replace the user name, the password and each query parameter that may be a secret.

    A parameter is a secret unless its name or its value shows that it is not. A part that contains
    a `${VARIABLE}` reference is unchanged, and so is the user name in front of such a password.

    Args:
        url: A URL, or a chain of fsspec URLs.
        replace: Takes a part's name (`user`, `password`, or the parameter's) and its value as
            written, and returns the replacement.

    Returns:
        The URL with the replacements, and otherwise identical.
    """

    def replace_value(name: str, value: str) -> str:
        return replace(name, value) if value and not REFERENCE.search(value) else value

    def replace_userinfo(match: re.Match[str]) -> str:
        user, colon, password = match[2].partition(":")
        if REFERENCE.search(password):
            return match[0]
        user = replace_value("user", user)
        return f"{match[1]}{user}{colon}{replace_value('password', password)}@"

    def replace_parameter(match: re.Match[str]) -> str:
        name, value = match[1] or "", match[2]
        is_public = _PUBLIC_NAME.fullmatch(name) or _PUBLIC_VALUE.fullmatch(value)
        if is_public and not _SECRET_NAME.search(name):
            return match[0]
        return match[0].removesuffix(value) + replace_value(name or "query", value)

    url = _USERINFO.sub(replace_userinfo, url)
    address = re.split("[?#]", url)[0]
    query = url.removeprefix(address)
    if not re.search("https?:", address, re.IGNORECASE) and "=" not in query:
        return url  # In an object store's URL, "?" is a glob wildcard.
    return address + _PARAMETER.sub(replace_parameter, query)


def mask_url(url: str) -> str:
    """Return `url` with `***` in place of each secret."""
    return replace_url_secrets(url, lambda name, value: MASK)


def list_url_secrets(url: str) -> list[str]:
    """Return the value of each secret in `url`, as written."""
    values = []

    def collect_value(name: str, value: str) -> str:
        values.append(value)
        return value

    replace_url_secrets(url, collect_value)
    return values
