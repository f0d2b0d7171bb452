"""`loopwatch reflect`."""

import argparse
import sys
import time
from contextlib import nullcontext

from loopwatch_processor.cli.options import add_filters, add_store_flags, load_settings, print_json
from loopwatch_processor.learning.llm import Llm
from loopwatch_processor.learning.reflect import render
from loopwatch_processor.learning.reflect.reflection import reflect
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_flags(parser, "markdown")
    add_filters(parser, "service", "environment")
    add = parser.add_argument
    add("--golden-set", metavar="FILE", help="trusted good and bad examples")
    add("--embeddings-model", metavar="NAME", help="an ONNX model's folder, or its name on the Hugging Face hub")
    add("--by-signature", action="store_true", help="do not cluster by meaning, and so load no model")
    add("--reword", action="store_true", help="have the model at llm_url add a rewording of the first 10")
    parser.set_defaults(handler=_reflect)


def _reflect(args: argparse.Namespace) -> int:
    settings = load_settings(args)
    wanted = Filter(service=args.only_service, environment=args.only_environment)
    with Store.open(settings) as store, Llm(settings) if args.reword else nullcontext() as llm:
        found = reflect(store, settings, time.time_ns(), wanted, use_meaning=not args.by_signature, llm=llm)
    if args.format == "json":
        print_json(render.as_json(found))
    else:
        sys.stdout.write(render.as_markdown(found) if args.format == "markdown" else render.as_text(found))
    return 0
