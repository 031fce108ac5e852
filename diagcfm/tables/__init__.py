"""Reading and writing tables, and turning their columns into numbers and back."""

from diagcfm.tables.columns import Column
from diagcfm.tables.encoders import DesignEncoder, Encoder, LabelEncoder
from diagcfm.tables.inference import infer_schema
from diagcfm.tables.names import match_name, match_names
from diagcfm.tables.reading import TableLike, read_parts, read_table
from diagcfm.tables.requirement import Requirement
from diagcfm.tables.scales import Scale
from diagcfm.tables.schema import Schema
from diagcfm.tables.space import DesignSpace
from diagcfm.tables.writing import check_table_format, write_parts, write_table

__all__ = [
    "Column",
    "DesignEncoder",
    "DesignSpace",
    "Encoder",
    "LabelEncoder",
    "Requirement",
    "Scale",
    "Schema",
    "TableLike",
    "check_table_format",
    "infer_schema",
    "match_name",
    "match_names",
    "read_parts",
    "read_table",
    "write_parts",
    "write_table",
]
