"""Which code computes a model's replies, by its `config.json`."""

from typing import Any, Literal

Engine = Literal["tuned", "packed", "generate"]

_TUNED = {"llama", "qwen2", "granite", "granitemoehybrid"}

PACKED = {
    *("llama", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma3", "gemma3_text", "phi", "phi3"),
    *("mistral", "ministral", "mixtral", "granite", "olmo2", "olmo3", "smollm3", "cohere", "glm4", "starcoder2"),
}
"""Their tokens meet only in plain softmax attention. A test holds each of them to the replies of `generate`."""


def fastest_engine(config: dict[str, Any]) -> Engine:
    if config.get("quantization_config"):
        return "generate"
    if _is_tuned(config):
        return "tuned"
    is_causal = not config.get("text_config", config).get("use_bidirectional_attention")
    return "packed" if config.get("model_type") in PACKED and is_causal else "generate"


def _is_tuned(config: dict[str, Any]) -> bool:
    """Whether `TunedNetwork` computes exactly what it describes."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return (
        config.get("model_type") in _TUNED
        and config.get("hidden_act", "silu") == "silu"
        and rope.get("rope_type", rope.get("type", "default")) in {"default", "llama3", "linear"}
        and set(config.get("layer_types") or ["attention"]) <= {"attention", "full_attention"}
        and not any(config.get(key) for key in ("num_local_experts", "use_sliding_window"))
        and (config["model_type"] != "granitemoehybrid" or config.get("position_embedding_type") == "rope")
    )
