"""gdeep export"""

from argparse import Namespace

import onnx

from gdeep.cli import output
from gdeep.export import to_onnx
from gdeep.storage import check_writable, load
from gdeep.storage.atomic import write_atomically


def run(args: Namespace) -> int:
    model = load(args.model)
    check_writable(args.out, inputs=[args.model])
    exported = to_onnx(model, args.input_dtype)
    write_atomically(args.out, exported.SerializeToString())
    dtype = onnx.helper.tensor_dtype_to_np_dtype(exported.graph.input[0].type.tensor_type.elem_type)
    ends = {
        "input": {"dtype": dtype.name, "shape": ["rows", *model.input_shape]},
        "output": {"dtype": model.dtype.name, "shape": ["rows", *model.output_shape]},
    }
    if args.json:
        output.print_json({"file": args.out, **ends, "schema": model.metadata.get("schema")})
        return 0
    texts = {k: f"{v['dtype']} ({', '.join(map(str, v['shape']))})" for k, v in ends.items()}
    output.print_facts({"wrote": args.out, **texts})
    return 0
