// Lets the command line replace a config's settings that say the same thing in other words.
#include "cli/options/shorthands.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/error.h"

namespace onmt {
namespace {

// The ways to say one thing. Names in the same inner list complement each other.
using Ways = std::vector<Words>;

std::vector<Ways> things_with_several_spellings() {
  return {{{"gpuid"}, {"gpu"}, {"gpu_ranks", "world_size"}},
          {{"hidden_size"},
           {"word_vec_size"},
           {"src_word_vec_size"},
           {"tgt_word_vec_size"},
           {"enc_hid_size"},
           {"dec_hid_size"}},
          {{"layers"}, {"enc_layers", "dec_layers"}},
          {{"model_dtype"}, {"fp16"}},
          {{"num_kv"}, {"multiquery"}}};
}

bool on_command_line(const Settings& settings, const std::string& name) {
  const Setting* setting = last_setting(settings, name);
  if (setting == nullptr || setting->source() != OptionSource::kCommandLine) return false;
  // A shorthand that is switched off says nothing.
  if (name == "fp16" || name == "multiquery") return value_as<bool>(*setting);
  return name == "gpu" || setting->words != Words{"-1"};
}

// The command line may replace one half of a config's `layers`, and the other half must stay.
void split_layers(Settings& settings) {
  const Setting* both = last_setting(settings, "layers");
  if (both == nullptr || both->source() != OptionSource::kConfig || both->words == Words{"-1"} ||
      on_command_line(settings, "enc_layers") == on_command_line(settings, "dec_layers")) {
    return;
  }
  Setting half = *both;
  half.name = on_command_line(settings, "enc_layers") ? "dec_layers" : "enc_layers";
  std::erase_if(settings, [&](const Setting& setting) { return setting.name == half.name; });
  settings.push_back(std::move(half));
}

void refuse_two_gpu_numberings(const Settings& settings) {
  if (last_setting(settings, "gpuid") == nullptr) return;
  for (const char* name : {"gpu_ranks", "world_size", "gpu"}) {
    if (last_setting(settings, name) == nullptr) continue;
    throw UserError(fmt::format(
        "-gpuid (counted from 1) cannot be combined with -{}, which belongs to OpenNMT-py's "
        "numbering (counted from 0). Keep one of them",
        name));
  }
}

}  // namespace

void settle_shorthands(Settings& settings) {
  split_layers(settings);
  for (Ways ways : things_with_several_spellings()) {
    const auto typed = [&](const std::string& name) { return on_command_line(settings, name); };
    if (std::erase_if(ways, [&](const Words& way) { return std::ranges::any_of(way, typed); }) ==
        0) {
      continue;
    }
    for (const Words& unused : ways) {
      std::erase_if(settings, [&](const Setting& setting) {
        return setting.source() == OptionSource::kConfig &&
               std::ranges::count(unused, setting.name) > 0;
      });
    }
  }
  refuse_two_gpu_numberings(settings);
}

}  // namespace onmt
