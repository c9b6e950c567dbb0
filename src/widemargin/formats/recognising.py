"""Which of the commands' outputs a file is, by its contents."""

import csv
import re
import zipfile
import zlib
from enum import StrEnum
from pathlib import Path

WORKSHEET_TITLE = "A straight line by least squares"
_HEAD_SIZE = 1 << 16


class FileKind(StrEnum):
    """Each value completes the words "this file is"."""

    MODEL = "a model of fit or compress"
    OUTLIER_MODEL = "an outlier model"
    FORECAST_MODEL = "a forecast model"
    ONNX = "an ONNX export"
    REPORT = "a report"
    WORKSHEET = "a worksheet"
    PREDICTIONS = "an output of predict"
    EXPLANATIONS = "an output of explain"
    PICTURE = "a picture of explain"
    COEFFICIENTS = "an output of summarize"
    SCORES = "an output of outliers"
    FORECAST = "an output of forecast"
    LIBSVM_MODEL = "a LIBSVM model"
    LIBSVM_PREDICTIONS = "a file of LIBSVM's predictions"
    LIBSVM_RANGES = "a file of LIBSVM's ranges"


_MODEL = r"PK\x03\x04.{26}widemargin\.json"
_NUMBER = r"(?:-?(?:[\d.]++(?:e[-+]\d+)?|nan|inf))"
_STARTS = {
    FileKind.OUTLIER_MODEL: _MODEL + r'(?>.*?"kind": ")\w+-detector"',
    FileKind.FORECAST_MODEL: _MODEL + r'(?>.*?"kind": ")forecaster"',
    FileKind.MODEL: _MODEL,
    FileKind.ONNX: r"\x08.\x12\x0awidemargin",  # the format's version, and then the producer
    FileKind.PICTURE: r"\x89PNG.{,100}Software\x00widemargin",
    FileKind.REPORT: r"<!doctype html>.{,300}img-src data:; style-src 'unsafe-inline'\">\n"
    r'<link rel="icon" href="data:,">',
    FileKind.LIBSVM_MODEL: r"svm_type \w+\s+kernel_type ",
    FileKind.LIBSVM_PREDICTIONS: rf"(?:{_NUMBER}\r?\n)++\Z"
    rf"|(?:labels(?: -?\d+)++|label normal outlier)\r?\n(?:{_NUMBER}(?: {_NUMBER})++\r?\n)*+\Z",
    FileKind.LIBSVM_RANGES: rf"(?:y\s+(?:{_NUMBER}\s+){{4}})?x\r?\n{_NUMBER} {_NUMBER}\r?\n"
    rf"(?:\d+ {_NUMBER} {_NUMBER}\r?\n)*+\Z",
}
# The whole header, so that a file to which someone has added a column is no longer an output.
# Kept columns may come first, but a user's own table could end in a lone "prediction".
_HEADERS = {
    FileKind.PREDICTIONS: r"prediction(_(,prediction_)+)?((,probability_)+|,low,high|,score)?"
    r"|file,prediction|(?s:.+),prediction(_(,prediction_)+|(,probability_)+|,low,high|,score)",
    FileKind.EXPLANATIONS: r"row(,file)?(,target)?(,winner,runner_up)?,output,base_value"
    r"(,value_|,error_|,words_)+",
    FileKind.COEFFICIENTS: r"term,unit,coef,std_error,statistic,p_value,low,high"
    r"(,odds_ratio,odds_low,odds_high)?",
    FileKind.SCORES: r"((series,)?time,)?score,flag(,reason)?",
    FileKind.FORECAST: r"(.*,)?time,forecast,low,high,naive,seasonal_naive",  # after any series
}
_USERS_NAME = re.compile(r"^(prediction|probability|value|error|words)_.*", re.DOTALL)


def kind_of(path: Path) -> FileKind | None:
    """None for any other file, and for a pipe, which a look would use up."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        head = stream.read(_HEAD_SIZE).decode("latin-1")  # a character for each byte
    if len(head) == _HEAD_SIZE:  # its last line or cell is cut short
        head = head[: head.rfind("\n") + 1 or head.rfind(",")]
    for kind, start in _STARTS.items():
        if re.match(start, head, re.DOTALL):
            return kind
    if head.startswith("PK"):
        return FileKind.WORKSHEET if _is_worksheet(path) else None
    names = next(csv.reader(re.split(r"[\r\n]", head)), [])
    header = ",".join(_USERS_NAME.sub(r"\1_", name) for name in names)
    return next((kind for kind, form in _HEADERS.items() if re.fullmatch(form, header)), None)


def _is_worksheet(path: Path) -> bool:
    """A workbook to which someone has added a sheet is no longer one."""
    try:
        with zipfile.ZipFile(path) as book, book.open("xl/sharedStrings.xml") as texts:
            is_alone = "xl/worksheets/sheet2.xml" not in book.namelist()
            return is_alone and WORKSHEET_TITLE.encode() in texts.read(_HEAD_SIZE)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError):
        return False
