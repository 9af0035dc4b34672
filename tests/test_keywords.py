"""The keyword types agree with the filter tables, the read options and the command line."""

import inspect
import re
from dataclasses import fields
from typing import get_args

import click
import pytest

import paras_db
from paras_db.cli.group import dispatch_command
from paras_db.indexing.keywords import IngestKeywords
from paras_db.model import keywords
from paras_db.model.filters import ITEM_FILTERS, RECOMMENDATION_FILTERS, RULE_FILTERS
from paras_db.model.measures import MEASURES
from paras_db.query.builder import QueryBuilder
from paras_db.query.options import RECOMMENDATION_SORT_KEYS
from paras_db.readers import ReadOptions

FRONT_END_OPTIONS = {"db", "memory_limit", "output", "format"}


def get_keys(*keyword_types):
    return {key for keyword_type in keyword_types for key in keyword_type.__annotations__}


def get_option_names(command_name):
    """Return the command's options as keywords, without those for the file and the output."""
    command = dispatch_command.get_command(click.Context(dispatch_command), command_name)
    flags = {
        max(parameter.opts, key=len)
        for parameter in command.params
        if isinstance(parameter, click.Option)
    }
    if "--table" in flags:
        flags -= {"--table", "--force"}
    return {flag.removeprefix("--").replace("-", "_") for flag in flags} - FRONT_END_OPTIONS


def list_public_methods(cls):
    members = inspect.getmembers(cls, inspect.isfunction)
    return [method for name, method in members if not name.startswith("_")]


def test_rule_filter_keywords_are_the_rule_filters():
    assert get_keys(keywords.RuleFilterKeywords) == {"non_redundant", *RULE_FILTERS}


def test_item_filter_keywords_are_the_item_filters():
    assert get_keys(keywords.ItemFilterKeywords) == {"patterns", *ITEM_FILTERS}


def test_side_filter_keywords_are_the_recommendation_filters():
    assert get_keys(keywords.SideFilterKeywords) == {"patterns", *RECOMMENDATION_FILTERS}


def test_measure_name_lists_every_measure():
    assert get_args(keywords.MeasureName) == tuple(MEASURES)


def test_recommend_sort_type_lists_every_sort_key():
    literal, _ = get_args(keywords.RecommendKeywords.__annotations__["sort"])
    assert get_args(literal) == RECOMMENDATION_SORT_KEYS


def test_ingest_keywords_include_every_read_option():
    assert {field.name for field in fields(ReadOptions)} <= get_keys(IngestKeywords)


@pytest.mark.parametrize(
    ("command_name", "keyword_type", "command_only", "keyword_only"),
    [
        ("query", keywords.RulesKeywords, "depth rules", "min_support min_confidence skip"),
        ("diff", keywords.DiffKeywords, "", "skip"),
        ("findings", keywords.FilteredSettingKeywords, "sort limit cross_category", ""),
        ("compare", keywords.FilteredSettingKeywords, "versus limit", "min_support min_confidence"),
        ("suggest", keywords.CountKeywords, "rules by settings", ""),
        ("explain", keywords.RuleIdentityKeywords, "by baskets limit", ""),
        ("itemsets", keywords.ItemsetKeywords, "limit", "min_support"),
        ("ingest", IngestKeywords, "", "memory_limit progress"),
    ],
)
def test_command_has_an_option_for_each_keyword(
    command_name, keyword_type, command_only, keyword_only
):
    option_names, keys = get_option_names(command_name), get_keys(keyword_type)
    assert option_names - keys == set(command_only.split())
    assert keys - option_names == set(keyword_only.split())


@pytest.mark.parametrize("cls", [paras_db.Index, QueryBuilder])
def test_docstrings_name_every_parameter(cls):
    undocumented = [
        f"{method.__name__}({name})"
        for method in list_public_methods(cls)
        for name in list(inspect.signature(method).parameters)[1:]
        if not re.search(rf"\b{name}\b", method.__doc__ or "")
    ]
    assert undocumented == []
