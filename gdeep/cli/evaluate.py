"""gdeep evaluate"""

from argparse import Namespace
from pathlib import Path

from gdeep.cli import output
from gdeep.cli.arguments import reading_options
from gdeep.data.sources import read_source, schema_of
from gdeep.scoring import score
from gdeep.storage import check_writable, load


def run(args: Namespace) -> int:
    report = output.adapter("report") if args.report else None
    model = load(args.model)
    schema = schema_of(model)
    reading = read_source(args.data, reading_options(args), schema)
    check_writable(args.report, inputs=[args.model, *reading.files])
    output.tell(reading.notes)
    data = reading.dataset()
    evaluation = score(model, data)
    if report:
        report.save_report(
            model,
            data,
            args.report,
            places=output.report_places(reading.places, args.data),
            title=f"{Path(args.model).name} on {Path(args.data).name}",
        )
    if args.json:
        scores = output.scores_as_data(evaluation, schema["classes"])
        output.print_json({"rows": len(data), **scores, "notes": reading.notes})
    else:
        print(f"{len(data):,} rows  {evaluation.table(schema['classes'])}")
    return 0
