"""Which encoding a text file has, among those that spreadsheets and editors write."""

UTF8 = "utf-8"
SAMPLE_BYTES = 2**22
CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932")
PIN_HINT = 'save it as UTF-8, or name its code page in the schema file: encoding = "cp1252"'


def encoding_of(sample: bytes, pinned: str = "") -> str:
    """Unicode is always recognised. Any other text is in the ``pinned`` or the likeliest page."""
    if sample.isascii():
        return pinned or UTF8
    import chardet  # slow to load

    found = chardet.detect(
        sample,
        max_bytes=SAMPLE_BYTES,
        include_encodings=[UTF8, "utf-8-sig", "utf-16", *CODE_PAGES * (not pinned)],
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    return (pinned or UTF8) if found is None else str(found).removesuffix("-sig")


def encoding_notes(encoding: str, pinned: str) -> tuple[str, ...]:
    """A few words cannot show their code page for certain, so the user hears of the choice."""
    note = f"the file is read as {encoding}. If its accents come out wrong, {PIN_HINT}."
    return (note,) if encoding in CODE_PAGES and not pinned else ()
