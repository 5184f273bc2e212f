"""SQL that an engine cannot compute, at the step or rule that has it."""

from collections.abc import Iterator

from lakelogic_dagster.authoring.generation.project_schemas import ProjectSchemas
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.rules import Quality
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.engines.registry import lacking
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.plan.compile.compiler import compile_plan
from lakelogic_dagster.plan.source_shape import RunStamp
from lakelogic_dagster.sql.ir.relations import Extend, Relation, Scan, columns_read


def lacking_sql(contract: Contract, schemas: ProjectSchemas, engine: str) -> Iterator[Fault]:
    plan = schemas.plan(contract)

    def lacked_by(relations: list[Relation]) -> set[str]:
        return {name for relation in relations for name in lacking(engine, relation)}

    if not (everything := lacked_by(plan.relations)):
        return
    found: dict[KeyPath, set[str]] = {
        check.rule.path: lacked_by([check.query]) for check in plan.dataset_checks
    }
    for stage in plan.stages:
        made = {
            column: value
            for step in stage.query.walk()
            for column, value in step.assignments
            if value != column
        }
        for tally, flag in zip(stage.tallies, stage.failed, strict=True):
            for column in (one for one in columns_read(flag) if tally.rule and one in made):
                alone = Extend(Scan("rows", tuple(columns_read(made[column]))), ((column, made[column]),))
                found[tally.rule.path if tally.rule else ()] = lacked_by([alone])
    # A step is to blame for what the steps before it do not lack.
    seen, before = schemas.known_inputs(contract), set[str]()
    model = contract.model.model_copy(update={"fields": ()})
    for index, step in enumerate(contract.transformations):
        steps = {
            "transformations": contract.transformations[: index + 1],
            "quality": Quality(),
            "model": model,
        }
        shorter = contract.model_copy(update={**steps, "primary_key": (), "natural_key": ()})
        so_far = lacked_by(compile_plan(shorter, seen, RunStamp()).relations) & everything
        found["transformations", index, step.kind], before = so_far - before, so_far
    found["engine",] = everything.difference(*found.values())
    for path, names in found.items():
        if names:
            problem = f"{engine} cannot compute {', '.join(sorted(names))} faithfully."
            yield contract.fault(path, f"{problem} Rewrite it, or use another engine.")
