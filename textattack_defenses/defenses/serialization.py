"""Save and load defenses. A saved directory is untrusted, so loading executes nothing from it."""

import os
import shutil
import warnings
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path

import msgspec

from textattack_defenses.defenses import plugins as plugin_loader
from textattack_defenses.defenses.aggregation.threshold import Threshold
from textattack_defenses.defenses.base import Defense, JsonDict
from textattack_defenses.defenses.fitted_state import restored_class
from textattack_defenses.defenses.locations import Location
from textattack_defenses.defenses.registry import DEFENSES, DefenseSpec
from textattack_defenses.errors import InputError, ResultWarning, check_choice, wrap_exceptions
from textattack_defenses.lexicon.synonyms import Synonyms
from textattack_defenses.specs import check_options, get_source_file, is_url
from textattack_defenses.storage import (
    PathLike,
    create_directory_atomically,
    read_manifest,
    write_manifest,
)
from textattack_defenses.victims.base import Victim
from textattack_defenses.victims.bundling import bundle_victim
from textattack_defenses.victims.classifier import Classifier
from textattack_defenses.victims.label_selection import build_label_selection
from textattack_defenses.victims.loading import (
    VictimSource,
    load_victim,
    load_victim_with_selection,
)
from textattack_defenses.victims.operating_point import OperatingPoint

_MANIFEST_FILE = "defense.json"
_INNER_DIRECTORY = "inner"
_VICTIM_DIRECTORY = "victim"


def save_defense(defense: Defense, directory: PathLike, *, bundle: bool = False) -> None:
    """Write a defense to a new directory, and each inner layer to a nested one.

    Args:
        defense: The defense, fitted or not.
        directory: The directory to create.
        bundle: Whether to include the victim's weights and any local encoder.

    Raises:
        InputError: If `directory` is not empty, or a layer or the victim cannot be stored.
    """
    for layer in defense.layers:
        layer.check_can_rebuild()
    # The temporary directory is a sibling of the final one, so relative paths hold for both.
    with create_directory_atomically(directory) as layer_directory:
        source = defense.bare.source
        if bundle:
            # A retraining layer stores its own weights, and loads them into the original victim.
            victim = getattr(defense.layers[-1], "original_victim", defense.bare)
            bundle_victim(victim, layer_directory / _VICTIM_DIRECTORY)
            source = str(layer_directory / _VICTIM_DIRECTORY)
        for layer in defense.layers:
            layer_directory.mkdir(exist_ok=True)
            _save_layer(layer, layer_directory, source, bundle)
            layer_directory /= _INNER_DIRECTORY


def _save_layer(defense: Defense, directory: Path, source: str | None, bundle: bool) -> None:
    defense_class, file = type(defense), get_source_file(type(defense))
    is_builtin = defense_class.__module__.partition(".")[0] == __name__.partition(".")[0]
    point, selection = defense.bare.operating_point, defense.bare.label_selection
    is_filter = point or isinstance(defense, Threshold)
    settings, synonym_files, path_settings = {}, {}, {}
    for name, value in defense.settings.items():
        if isinstance(value, Synonyms):
            synonym_files[name] = [path.name for path in value.save(directory / name)]
        elif _is_path_setting(name, value):
            # Word vectors only initialize training, and can have gigabytes.
            should_copy = bundle and name != "vectors"
            path_settings[name] = asdict(_save_path(name, Path(value), directory, should_copy))
        else:
            settings[name] = value
    plugin: JsonDict = {"class": defense_class.__name__, "file": file and Path(file.path).name}
    if file:
        plugin["location"] = asdict(Location.record(Path(file.path), directory))
    location = None
    if source and Path(source).is_absolute():
        location = asdict(Location.record(Path(source), directory, is_bundled=bundle))
    write_manifest(
        directory / _MANIFEST_FILE,
        defense=defense.key,
        plugin=None if is_builtin else plugin,
        victim=None if location else source,
        **{"victim_location": location} if location else {},
        **{"label_names": defense.label_names} if bundle and not selection else {},
        # Thresholds are relative to the victim's, so a filter stores even the absence of one.
        **{"operating_point": point and astuple(point)} if is_filter else {},
        **{"label_selection": asdict(selection)} if selection else {},
        settings=settings,
        synonym_files=synonym_files,
        **{"path_settings": path_settings} if path_settings else {},
        learned=defense._save_learned(directory) if defense.fitted else None,
    )


def _is_path_setting(name: str, value: object) -> bool:
    """Recognize a path. A relative string, such as "tfidf", may be an existing name by chance."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    path = Path(value)
    if name == "encoder":
        return path.is_absolute() or (path / "config.json").is_file()
    if name == "vectors":
        return path.is_absolute() or path.is_file()
    return path.is_absolute() and bool(path.name) and path.exists()


def _save_path(name: str, path: Path, directory: Path, should_copy: bool) -> Location:
    if not (should_copy and path.exists()):
        return Location.record(path, directory)
    copy_path = directory / f"bundled-{name}{''.join(path.suffixes) * path.is_file()}"
    if path.is_dir():
        # Hidden entries include version control data, and this directory if it is inside `path`.
        shutil.copytree(path, copy_path, ignore=shutil.ignore_patterns(".*"))
    else:
        shutil.copyfile(path, copy_path)
    return Location.record(copy_path, directory, is_bundled=True)


def load_defense(
    directory: PathLike,
    victim: VictimSource | None = None,
    *,
    plugins: Sequence[DefenseSpec] = (),
    allow_pickle: bool = False,
    trust_code: bool = False,
) -> Defense:
    """Load a defense that `Defense.save` wrote, by default without executing any saved code.

    Args:
        directory: The saved defense.
        victim: The bare victim. By default, the bundled one, or else the hub model or model
            directory that the defense wrapped.
        plugins: The classes or Python files of third-party layers. A layer needs none if its
            package is installed, or if it has already been specified in this process.
        allow_pickle: Whether `victim` may be a joblib or pickle file, as for `load_victim`.
        trust_code: Whether to execute the victim's and the plugins' files that `directory`
            references. Set it only for a directory that you wrote.

    Returns:
        The defense, with all its layers.

    Raises:
        InputError: If a file is missing or corrupt, or `victim` or a plugin is required.
    """
    directory = Path(directory)
    manifest = read_manifest(directory / _MANIFEST_FILE, "defense")
    plugin_specs = plugins if isinstance(plugins, list | tuple) else [plugins]
    if trust_code and not plugin_specs:
        plugin_specs = [paths[0] for paths in list_plugin_paths(directory)]
    classes = list(map(plugin_loader.load_plugin, plugin_specs))
    defense_class = _resolve_class(directory, manifest["defense"], manifest.get("plugin"), classes)
    label_names = None
    if victim is None:
        victim = _find_victim(directory, manifest, trust_code)
        label_names = manifest.get("label_names")
    victim = _load_saved_victim(victim, manifest, label_names, allow_pickle)
    if (directory / _INNER_DIRECTORY).is_dir():
        victim = load_defense(directory / _INNER_DIRECTORY, victim, plugins=classes)
    settings = manifest["settings"]
    for option, file_names in manifest["synonym_files"].items():
        settings[option] = [directory / name for name in file_names]
    for option, location in manifest.get("path_settings", {}).items():
        settings[option] = _list_paths(directory, location)[0]
    check_options(defense_class.key, defense_class, settings)
    is_fitted = manifest["learned"] is not None
    # A third-party subclass may rely on the defaults of its base class.
    with restored_class.set(defense_class if is_fitted and not manifest.get("plugin") else None):
        defense = defense_class(victim, **settings)
    if is_fitted:
        defense._load_learned(directory, manifest["learned"])
        defense.fitted = True
    return defense


def _parse_location(directory: Path, fields: object) -> Location:
    with wrap_exceptions(f"{directory / _MANIFEST_FILE} has an invalid location"):
        return msgspec.convert(fields, Location)


def _list_paths(directory: Path, location: object, fallback: str | None = None) -> list[str]:
    """List the candidates of a location. Release 0.1.0 stored only the path `fallback`."""
    if location is None:
        return [fallback] if fallback else []
    return list(map(str, _parse_location(directory, location).list_candidates(directory)))


def _find_victim(directory: Path, manifest: JsonDict, trust_code: bool) -> str:
    """Find the victim that a manifest references, if it can be loaded without the user's naming."""
    location = None if manifest["victim"] else manifest.get("victim_location")
    source = next(iter(list_victim_sources(directory)), None)
    if source is None:
        raise InputError(
            f"The victim of {directory} was a URL or an object in memory. Pass `victim`."
        )
    # A URL in an untrusted directory must receive neither texts nor the token.
    if is_url(source):
        raise InputError(
            f"{directory} names a URL as its victim, which is contacted only if passed as `victim`."
        )
    path = Path(source)
    if location and not path.exists():
        raise InputError(
            f"The victim of {directory} is not at {source}. Pass `victim`, or move it there."
        )
    if (path.suffix == ".py" or path.is_file()) and not trust_code:
        option = "" if path.suffix == ".py" else " with `allow_pickle=True`"
        raise InputError(
            f"The victim of {directory} was {source}, which can execute code and is not loaded "
            f"automatically. Pass `victim`{option}."
        )
    if location and not _parse_location(directory, location).matches(path):
        message = f"{source} differs from the victim that {directory} was saved with."
        warnings.warn(message, ResultWarning, stacklevel=3)
    return source


def _load_saved_victim(
    source: VictimSource, manifest: JsonDict, label_names: list[str] | None, allow_pickle: bool
) -> Victim:
    """Load the victim with the labels and thresholds that the manifest stores."""
    if saved_selection := manifest.get("label_selection"):
        thresholds = dict(
            zip(saved_selection["labels"], saved_selection["thresholds"], strict=True)
        )
        selection = build_label_selection(
            saved_selection["label_names"], saved_selection["labels"], thresholds
        )
        victim = load_victim_with_selection(source, selection, allow_pickle)
    else:
        victim = load_victim(source, label_names=label_names, allow_pickle=allow_pickle)
        if "operating_point" in manifest and victim.bare.label_selection:
            raise InputError(
                f"The defense was saved for a single-label filter, but `victim` ({victim.name}) is "
                "a multi-label model."
            )
    if "operating_point" in manifest and isinstance(victim, Classifier):
        point = manifest["operating_point"]
        return victim.with_operating_point(point and OperatingPoint(*point))
    return victim


def _resolve_class(
    directory: Path, key: str, plugin: dict[str, str] | None, classes: list[type[Defense]]
) -> type[Defense]:
    """Find a saved layer's class. A file is never executed merely because a manifest names it."""
    if not plugin:
        check_choice("defense", key, DEFENSES)
        return DEFENSES[key]
    name, paths = plugin["class"], _list_paths(directory, plugin.get("location"), plugin["file"])
    keys: list[tuple[str | None, str, str]] = [(path, key, name) for path in paths]
    trusted = list(map(plugin_loader.trusted_classes.get, keys or [(None, key, name)]))
    for candidate in [*classes, *trusted]:
        if candidate and (candidate.key, candidate.__name__) == (key, name):
            return candidate
    file = next(iter(paths), None)
    if not file and key in plugin_loader.list_entry_points():
        return plugin_loader.load_entry_point(key)
    remedy = f"If you trust {file!r}, pass it" if file else "Install its package, or pass the class"
    raise InputError(f"{directory} has the third-party defense {name!r}. {remedy} in `plugins`.")


def list_plugin_paths(directory: PathLike) -> list[list[str]]:
    """Read which Python files defined a saved defense's layers.

    Args:
        directory: The saved defense.

    Returns:
        For each such layer, where its file may be, the likeliest path first. The paths are
        untrusted unless the user has specified them.

    Raises:
        InputError: If `directory` is not a saved defense.
    """
    plugin = read_manifest(Path(directory, _MANIFEST_FILE), "defense").get("plugin")
    paths = plugin and _list_paths(Path(directory), plugin.get("location"), plugin["file"])
    inner_directory = Path(directory, _INNER_DIRECTORY)
    inner_paths = list_plugin_paths(inner_directory) if inner_directory.is_dir() else []
    return [paths, *inner_paths] if paths else inner_paths


def list_victim_sources(directory: PathLike) -> list[str]:
    """Read which victim a saved defense wrapped.

    Args:
        directory: The saved defense.

    Returns:
        Its hub name, or where it may be, the likeliest path first. Empty for an object in memory.

    Raises:
        InputError: If `directory` is not a saved defense.
    """
    manifest = read_manifest(Path(directory, _MANIFEST_FILE), "defense")
    if manifest["victim"]:
        return [manifest["victim"]]
    return _list_paths(Path(directory), manifest.get("victim_location"))
