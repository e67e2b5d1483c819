"""Checks and types a query, and words it for DuckDB so that it gives DAPHNE's types, arithmetic and row order.

The result holds no text of the script: tables and columns go by number, and strings are parameters.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from dslc.base.errors import ScriptError, did_you_mean
from dslc.frames.sql.syntax import COMPARISONS, Aggregate, Column, Expression, Literal, Operation, Output, Query
from dslc.values.frames import prefixed
from dslc.values.value_types import BOOL, F32, F64, SI8, SI32, SI64, SIZE, STR, UI8, UI32, UI64, ValueType, promoted

Schema: TypeAlias = Mapping[str, ValueType]  # a view's labels, in order, and the types of their columns

ROW_NUMBER = "r"
_QUOTES_HINT = "quotes of either kind make a string; a column's name has none"
_TYPE_NAMES = {
    BOOL: "BOOLEAN",
    SI8: "TINYINT",
    UI8: "UTINYINT",
    SI32: "INTEGER",
    UI32: "UINTEGER",
    SI64: "BIGINT",
    SIZE: "UBIGINT",
    UI64: "UBIGINT",
    F32: "FLOAT",
    F64: "DOUBLE",
    STR: "VARCHAR",
}


class Statement(NamedTuple):
    """It reads the tables t0, t1 and so on, in which column 2 is called c2, and a further column numbers the rows."""

    text: str
    strings: list[str]  # its parameters
    used_columns: list[set[int]]  # of each table
    labels: list[str]
    types: list[ValueType]
    adds_floats: bool


class _Term(NamedTuple):
    text: str
    type: ValueType
    is_test: bool = False  # its text is a condition, which may be NULL for false. As a value it is 0 or 1

    def value(self, wanted: ValueType | None = None) -> str:
        wanted = wanted or self.type
        if self.is_test:
            return _cast(f"coalesce({self.text}, false)", wanted)
        return self.text if wanted is self.type else _cast(self.text, wanted)


class _Field(NamedTuple):
    table: int
    position: int
    name: Column
    type: ValueType


def _cast(text: str, value_type: ValueType) -> str:
    return f"CAST({text} AS {_TYPE_NAMES[value_type]})"


def translate(query: Query, views: Mapping[str, Schema]) -> Statement:
    try:
        return _Translator(query, views).statement()
    except RecursionError:
        raise ScriptError("the query is nested too deeply") from None


class _Translator:
    def __init__(self, query: Query, views: Mapping[str, Schema]) -> None:
        self.query = query
        self.aliases: list[str] = []
        self.fields: list[_Field] = []
        for table, source in enumerate(query.sources):
            if source.view not in views:
                hint = did_you_mean(source.view, views) or f'registerView("{source.view}", frame) must come first'
                raise ScriptError(f"there is no view {source.view}", hint)
            if source.alias in self.aliases:
                raise ScriptError(f"the query has {source.alias} twice", f"give one an alias: {source.view} AS other")
            self.aliases.append(source.alias)
            self.fields += [
                _Field(table, position, Column(*prefixed(source.alias, label).split(".", 1)), value_type)
                for position, (label, value_type) in enumerate(views[source.view].items())
            ]
        self.used_columns: list[set[int]] = [set() for _ in query.sources]
        self.strings: dict[str, int] = {}
        self.adds_floats = False
        self.keys = list(dict.fromkeys(field for column in query.group for field in self.matching(column)))
        late = [*(output.expression for output in query.outputs), *(key for key, _ in query.order)]
        self.is_grouped = bool(query.group or query.having) or any(map(_has_aggregate, late))

    def statement(self) -> Statement:
        query = self.query
        outputs = [each for output in query.outputs for each in self.output(output)]
        labels = [label for label, _ in outputs]
        if len(set(labels)) < len(labels):
            repeated = next(label for label in labels if labels.count(label) > 1)
            raise ScriptError(f'two columns of the result are labelled "{repeated}"', "rename one with AS")
        selected = [term.value() for _, term in outputs]
        filters = [each for each in (*(source.condition for source in query.sources), query.where) if each]
        clauses = {
            "SELECT DISTINCT" if query.distinct else "SELECT": ", ".join(selected),
            "FROM": ", ".join(f"t{table}" for table in range(len(query.sources))),
            "WHERE": " AND ".join(self.test(self.term(each, grouped=False)) for each in filters),
            "GROUP BY": ", ".join(self.read(key).text for key in self.keys),
            "HAVING": self.test(self.term(query.having, grouped=True)) if query.having else "",
            "ORDER BY": ", ".join(self.sort_keys(labels, selected)),
        }
        text = " ".join(f"{keyword} {body}" for keyword, body in clauses.items() if body)
        types = [term.type for _, term in outputs]
        return Statement(text, list(self.strings), self.used_columns, labels, types, self.adds_floats)

    def output(self, output: Output) -> list[tuple[str, _Term]]:
        expression = output.expression
        if not isinstance(expression, Column) or expression.name != "*":
            return [(output.label, self.term(expression, self.is_grouped))]
        fields = self.matching(expression)
        if self.is_grouped:
            fields = [key for key in self.keys if key in fields]
        if not fields:
            raise ScriptError(f"{expression} stands for no column here", "beside aggregates, it is those of GROUP BY")
        return [(str(field.name), self.read(field)) for field in fields]

    def sort_keys(self, labels: list[str], selected: list[str]) -> list[str]:
        """Those of the query, and then enough others to leave DuckDB no choice."""
        keys = []
        for expression, ascends in self.query.order:
            if isinstance(expression, Literal):
                if type(expression.value) is not int or not 1 <= expression.value <= len(labels):
                    raise ScriptError(f"ORDER BY needs a column, or the number of one from 1 to {len(labels)}")
                key = selected[expression.value - 1]
            elif isinstance(expression, Column) and str(expression) in labels:
                key = selected[labels.index(str(expression))]
            else:
                key = self.term(expression, self.is_grouped).value()
            if self.query.distinct and key not in selected:
                raise ScriptError("with DISTINCT, ORDER BY takes only what is selected")
            keys.append(f"{selected.index(key) + 1 if key in selected else key} {'ASC' if ascends else 'DESC'}")
        group_keys = [self.read(key).text for key in self.keys]
        if self.query.distinct:
            return keys + [str(selected.index(key) + 1) for key in (*group_keys, *selected) if key in selected]
        if self.is_grouped:
            return keys + group_keys
        return keys + [f"t{table}.{ROW_NUMBER}" for table in range(len(self.aliases))]

    def matching(self, column: Column) -> list[_Field]:
        """The one column of that name, or all that a star stands for."""
        fields = self.fields
        if column.table is not None:
            names = self.aliases if column.table in self.aliases else [source.view for source in self.query.sources]
            if column.table not in names:
                hint = did_you_mean(column.table, self.aliases) or f"it has {', '.join(self.aliases)}"
                raise ScriptError(f"the query's FROM has no {column.table}, for {column}", hint)
            fields = [field for field in fields if field.table == names.index(column.table)]
        if column.name == "*":
            return fields
        found = [field for field in fields if field.name.name == column.name]
        if not found:
            similar = did_you_mean(column.name, [field.name.name for field in fields])
            listed = ", ".join(str(field.name) for field in fields[:20])
            raise ScriptError(f"there is no column {column}", similar or f"the columns are {listed}")
        if len(found) > 1:
            if found[0].table == found[1].table:
                hint = "their labels differ only before the dot, which a view drops: rename one with setColLabels"
            else:
                hint = f"write {found[0].name} or {found[1].name}"
            raise ScriptError(f"{column} could be one of {len(found)} columns", hint)
        return found

    def read(self, field: _Field) -> _Term:
        self.used_columns[field.table].add(field.position)
        return _Term(f"t{field.table}.c{field.position}", field.type)

    def term(self, expression: Expression, grouped: bool) -> _Term:
        """`grouped` says whether it has a value for each group, or one for each row."""
        match expression:
            case Literal(str(text)):
                return _Term(_cast(f"${self.strings.setdefault(text, len(self.strings) + 1)}", STR), STR)
            case Literal(number):
                value_type = F64 if isinstance(number, float) else SI64 if int(number) <= SI64.highest else UI64
                return _Term(_cast(f"'{number!r}'", value_type), value_type)
            case Column(name="*"):
                raise ScriptError(f"{expression} can stand only by itself, or in count(*)")
            case Column():
                [field] = self.matching(expression)
                if grouped and field not in self.keys:
                    raise ScriptError(f"{expression} must be in GROUP BY, or inside an aggregate such as sum(...)")
                return self.read(field)
            case Aggregate(function, operand):
                if not grouped:
                    raise ScriptError(
                        f"{function}(...) cannot stand in WHERE, ON or another aggregate", "HAVING filters groups"
                    )
                return self.aggregate(function, operand)
        assert isinstance(expression, Operation)
        return self.operation(expression.operator, [self.term(each, grouped) for each in expression.operands])

    def aggregate(self, function: str, operand: Expression) -> _Term:
        """Over no rows, each gives its neutral value. NaN is never skipped."""
        term = _Term("1", SI64) if (function, operand) == ("count", Column(None, "*")) else self.term(operand, False)
        value_type = SI64 if function == "count" or term.type is BOOL else term.type
        if function == "count":
            return _Term(f"count({term.value()})", SI64)
        if value_type is STR:
            if function in ("sum", "avg"):
                raise ScriptError(f"{function}(...) needs numbers, but it is given strings")
            return _Term(f"coalesce({function}({term.text}), '')", STR)
        value = term.value(value_type)
        self.adds_floats |= value_type.is_float and function in ("sum", "avg")
        if function == "avg":
            return _Term(f"coalesce(avg({value}), 'nan')", F64)
        if function == "sum":
            text = f"coalesce(sum({value}), 0)"
        elif value_type.is_float:  # for DuckDB, NaN is the highest number, so only max keeps it
            sign = "-" if function == "min" else ""
            text = f"{sign}coalesce(max({sign}({value})), '-inf')"
        else:
            text = f"coalesce({function}({value}), {value_type.highest if function == 'min' else value_type.lowest})"
        return _Term(_cast(text, value_type), value_type)

    def test(self, term: _Term) -> str:
        if term.type is STR:
            raise ScriptError("a condition must be a comparison or a number, but this one is a string")
        return term.text if term.is_test else _cast(term.text, BOOL)

    def operation(self, operator: str, terms: list[_Term]) -> _Term:
        common = promoted(*(term.type for term in terms))
        if operator in ("AND", "OR"):
            return _Term(f"({f' {operator} '.join(map(self.test, terms))})", common, is_test=True)
        if common is STR and any(term.type is not STR for term in terms):
            raise ScriptError(f"{operator} has a string on one side and a number on the other", _QUOTES_HINT)
        if operator == "BETWEEN":  # its ends may come in either order
            value, first, second = (_comparable(term, common) for term in terms)
            text = f"({value} BETWEEN {first} AND {second} OR {value} BETWEEN {second} AND {first})"
            return _Term(text, SI64 if common is STR else common, is_test=True)
        if operator in COMPARISONS:
            text = f" {operator} ".join(_comparable(term, common) for term in terms)
            text = f"coalesce({text}, true)" if operator in ("<>", "!=") and common.is_float else f"({text})"
            return _Term(text, SI64 if common is STR else common, is_test=True)
        common = SI64 if common is BOOL else common
        left, right = (term.value(common) for term in terms)
        if common is STR and operator != "+":
            raise ScriptError(f"{operator} needs numbers, but it is given strings", _QUOTES_HINT)
        if operator == "/" and common.is_whole:
            return _Term(f"({left} // coalesce(nullif({right}, 0), error('an integer is divided by zero')))", common)
        return _Term(f"({left} {'||' if common is STR else operator} {right})", common)


def _comparable(term: _Term, common: ValueType) -> str:
    """DuckDB holds NaN equal to itself and above all numbers. As NULL, it is neither."""
    if term.type.is_float:
        return f"nullif({term.value(common)}, 'nan')"
    return term.value(common if common.is_float or term.type is BOOL else None)


def _has_aggregate(expression: Expression) -> bool:
    if isinstance(expression, Operation):
        return any(map(_has_aggregate, expression.operands))
    return isinstance(expression, Aggregate)
