"""Adapts the shipped lesion network to a site's own radiographs, and compares the two on patients kept apart.

The radiographs are laid out as for `readroom evaluate`, or have COCO or YOLO boxes. The same command resumes an
interrupted run.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

from services.classification.teaching.dental import EXAMPLES_FILE
from services.classification.teeth.conditions import RULES_FILE, DentalRules, load_rules
from services.evaluation.dental import figures, try_image
from services.evaluation.dental_labels import LabelledImage
from shared.errors import DeclinedError, InputError
from shared.models.folder import Models
from shared.records.dental import CONDITIONS, LESION_NETWORK, NETWORKS
from shared.records.marks import ShippedExamples
from training.command_line import Run
from training.dental import lesion_training
from training.dental.boxes import read_boxes
from training.dental.examples import examples_of
from training.dental.networks import LesionNetwork
from training.dental.pictures import BoxedPicture
from training.dental.rules import ReadRadiograph, read_radiograph, weigh, weigh_intraoral
from training.dental.stored_pictures import boxed_jobs
from training.encoder import Encoder
from training.from_onnx import load_onnx, restore_batch_norms
from training.layouts import BOXES, by_layout
from training.loop import Plan
from training.site import SITE_RATE, SITE_STEPS, compare, models_folder, site_command, split_cases
from training.store import build_store

FEWEST_PATIENTS = 10  # with a boxed condition
FEWEST_TO_REFIT = 10  # tuning patients with a condition; with fewer, its shipped weights and threshold stay


def split_patients(labelled: Path) -> dict[str, list[LabelledImage]]:
    """Returns the labelled images by split, with all of a patient's in one."""
    patients = defaultdict(list)
    for image in read_boxes(by_layout([labelled], (), BOXES)):
        patients[image.group].append(image)
    diseased = {image.group for images in patients.values() for image in images if any(image.boxes.values())}
    if len(diseased) < FEWEST_PATIENTS:
        raise InputError(
            f"Training needs {FEWEST_PATIENTS} patients with a boxed condition, and {labelled} has {len(diseased)}."
        )
    return split_cases(patients, diseased)


def train_network(splits: dict[str, list[LabelledImage]], run: Run) -> None:
    """Trains the lesion network on from the shipped file, and exports it."""
    plan = run.plan(Plan(SITE_STEPS, batch=lesion_training.RECIPE.batch, rate=SITE_RATE))
    images = [(image, split) for split in ("train", "tune") for image in splits[split]]
    contents, jobs = boxed_jobs(images, partial(lesion_training.entries_of, Models(threads=1)))
    versions = [Models().version_of(name) for name in NETWORKS]
    store = build_store(run.work, (contents, versions), jobs, plan.workers)
    labelled = {condition for image in splits["train"] for condition in image.boxes}
    unlabelled = [index for index, name in enumerate(lesion_training.NAMES) if name not in labelled]
    task = lesion_training.LesionTask(store, kept_as_shipped=unlabelled)
    network = load_onnx(LesionNetwork(Encoder()), Models().path(LESION_NETWORK))
    restore_batch_norms(network, network, task, plan.batch)
    lesion_training.fit_and_export(network, task, plan, run, models_folder(run))


def _read_all(images: list[LabelledImage], models: Models) -> list[ReadRadiograph]:
    mouths = []
    for image in images:
        try:
            mouths.append(read_radiograph(BoxedPicture(image), models))
        except DeclinedError as error:
            print(f"Left out: {error}")
    return mouths


def refitted_rules(tuning: list[ReadRadiograph]) -> DentalRules:
    """Returns the shipped rules, with new weights and thresholds for what the tuning patients show often enough."""
    rules = load_rules(Models().read(RULES_FILE))
    weighings = {kind: dict(by_condition) for kind, by_condition in rules.weighings.items()}
    panoramics = [read for read in tuning if read.picture.kind == "panoramic"]
    for condition in CONDITIONS:
        affected = len({read.picture.patient for read in panoramics if read.matches(condition).any()})
        if affected >= FEWEST_TO_REFIT:
            weighings["panoramic"][condition] = weigh(panoramics, condition, rules.patterns)
        else:
            print(f"{condition}: {affected} tuning patients have it on a panoramic, so the shipped threshold stays")
    intraoral = [read for read in tuning if read.picture.kind == "intraoral" and read.labels("caries")]
    carious = {read.picture.patient for read in intraoral if read.boxes("caries")}
    sound = {read.picture.patient for read in intraoral if not read.boxes("caries")}
    if min(len(carious), len(sound)) >= FEWEST_TO_REFIT:
        weighings["intraoral"]["caries"] = weigh_intraoral(intraoral)
    return rules.replace(weighings=weighings)


def fit_rules(splits: dict[str, list[LabelledImage]], folder: Path) -> None:
    """Writes the rules for the adapted network, and adds the tuning teeth to those that `readroom learn` upholds."""
    tuning = _read_all(splits["tune"], Models(folder))
    rules = refitted_rules(tuning)
    (folder / RULES_FILE).write_text(rules.model_dump_json() + "\n")
    shipped = ShippedExamples.model_validate_json(Models().read(EXAMPLES_FILE))
    added = examples_of([read for read in tuning if read.picture.kind == "panoramic"], rules)
    examples = shipped.replace(learning=shipped.learning + added)
    (folder / EXAMPLES_FILE).write_text(examples.model_dump_json(exclude_defaults=True) + "\n")


def adapt(labelled: Path, run: Run) -> None:
    """Adapts the models, and writes their comparison with the shipped ones."""
    splits = split_patients(labelled)
    train_network(splits, run)
    fit_rules(splits, models_folder(run))
    tested = splits["test"]
    compare(run, f"{len(tested)} images", lambda models: figures([try_image(image, models) for image in tested]))


if __name__ == "__main__":
    site_command(adapt, __doc__, "python -m training.dental.site")
