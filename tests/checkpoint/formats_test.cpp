#include <gmock/gmock.h>

#include "checkpoint/mapped_tensor.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/tiny_checkpoint.h"
#include "checkpoint/torch/pickle.h"
#include "onmt/checkpoint/export.h"
#include "support/temp_dir.h"

namespace onmt::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::string_literals;

class Formats : public ::testing::Test {
 protected:
  void expect_refusal(const std::string& bytes, const std::string& reason) {
    const std::string broken = folder.write("broken", bytes);
    EXPECT_THAT([&] { load_model("model", broken, LoadScope::kEverything); },
                ThrowsMessage<UserError>(AllOf(HasSubstr(broken), HasSubstr(reason))));
  }

  // Saves `path` again after `edit(metadata, tensors)`, without checksums, as a user might.
  template <typename Edit>
  std::string edited(const Edit& edit) {
    const SafetensorsFile file(path);
    Metadata metadata = file.metadata();
    std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with("checksum"); });
    StoredTensors tensors = file.tensors();
    edit(metadata, tensors);
    write_safetensors(folder.file("edited"), metadata, tensors);
    return read_file(folder.file("edited"));
  }

  TempDir folder;
  std::string path = folder.file("model.safetensors");
  Checkpoint original = tiny_checkpoint(20);
};

TEST_F(Formats, OursKeepsEverythingAndSavesEqualBytes) {
  original.training->raw_weights = random_weights(original.model, 5);
  original.decoding_defaults = {{"beam_size", {"4"}}};
  original.text["binary"] = "\xff\0\xfe"s;
  original.origin = CheckpointOrigin::kHuggingFace;
  original.weights["generator.bias"] = converted(original.weights["generator.bias"], DType::kBF16);
  save_checkpoint(original, path);

  const Checkpoint loaded = load_checkpoint(path, LoadScope::kEverything);
  EXPECT_EQ(loaded.model, original.model);
  EXPECT_EQ(loaded.text, original.text);
  EXPECT_EQ(loaded.options, original.options);
  EXPECT_EQ(loaded.decoding_defaults, original.decoding_defaults);
  EXPECT_EQ(loaded.origin, original.origin);
  EXPECT_EQ(loaded.training->adam_steps, 19);
  EXPECT_EQ(loaded.training->trainer_json, original.training->trainer_json);
  for (const auto& [name, tensor] : original.weights) {
    EXPECT_EQ(loaded.weights.at(name).bytes(), tensor.bytes());
  }
  for (const auto part : {&TrainingState::first_moments, &TrainingState::second_moments,
                          &TrainingState::raw_weights}) {
    EXPECT_EQ(fingerprint(*loaded.training.*part), fingerprint(*original.training.*part));
    EXPECT_NE(fingerprint(*loaded.training.*part), fingerprint(original.weights));
  }
  save_checkpoint(loaded, folder.file("again"));
  EXPECT_EQ(read_file(folder.file("again")), read_file(path));

  EXPECT_FALSE(load_checkpoint(path, LoadScope::kModel).training);
  EXPECT_EQ(load_checkpoint(path, LoadScope::kMetadata).training->step, 20);
}

TEST_F(Formats, APathThatIsNotUtf8DoesNotSpoilTheFile) {
  original.options["save_model"] = {"caf\xe9"};
  original.training->trainer_json = "\"caf\xe9\"";
  save_checkpoint(original, path);
  EXPECT_EQ(load_checkpoint(path, LoadScope::kEverything).training->step, 20);
}

TEST_F(Formats, WeightsAreAlignedAndStackedProjectionsAreNeighbours) {
  ModelConfig model = tiny_model();
  model.hidden_size = 24;
  save_checkpoint(tiny_checkpoint(1, model), path);
  const TensorMap weights = load_checkpoint(path, LoadScope::kModel).weights;
  for (const auto& [name, tensor] : weights) {
    const std::size_t alignment = tensor.bytes().size() % 64 == 0 ? 64 : 4;
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data.get()) % alignment, 0) << name;
  }
  EXPECT_EQ(weights.at("encoder.transformer.0.self_attn.linear_query.weight").bytes().end(),
            weights.at("encoder.transformer.0.self_attn.linear_keys.weight").data.get());
}

TEST_F(Formats, AChangedBitOrACutIsNeverMisread) {
  for (const auto save : {&save_checkpoint, &save_pytorch}) {
    save(original, path);
    const std::string bytes = read_file(path);
    const auto summary = [&](const std::string& file) {
      save_checkpoint(load_model("model", file, LoadScope::kEverything), folder.file("summary"));
      return read_file(folder.file("summary"));
    };
    const std::string expected = summary(path);
    Random random(1, "damage");
    for (int trial = 0; trial < 150; ++trial) {
      std::string damaged = bytes;
      damaged[random.below(bytes.size())] ^= static_cast<char>(1 << random.below(8));
      if (trial % 5 == 0) damaged = bytes.substr(0, random.below(bytes.size()));
      try {
        // Some bytes of a zip file, such as its dates, mean nothing.
        EXPECT_TRUE(summary(folder.write("damaged", damaged)) == expected) << trial;
        EXPECT_NE(save, &save_checkpoint) << trial;
      } catch (const UserError& refusal) {
        EXPECT_THAT(refusal.what(), HasSubstr(folder.file("damaged")));
      }
    }
  }
}

TEST_F(Formats, InferenceIgnoresDamagedTrainingState) {
  save_checkpoint(original, path);
  std::string bytes = read_file(path);
  bytes[bytes.find(original.training->first_moments.at("generator.bias").bytes())] ^= 1;
  EXPECT_EQ(fingerprint(load_model("model", folder.write("x", bytes)).weights),
            fingerprint(original.weights));
  expect_refusal(bytes, "training tensors fail their checksum");
}

TEST_F(Formats, RefusalsGiveTheReason) {
  save_checkpoint(original, path);
  const std::string bytes = read_file(path);
  expect_refusal("", "it is empty");
  expect_refusal("some text that is no model\n", "not a model file");
  expect_refusal("version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
  expect_refusal(bytes.substr(0, bytes.size() - 1), "cut short");
  expect_refusal(bytes + "x", "after its last tensor");
  expect_refusal("\xff\xff\xff\xff\xff\xff\xff\x7f{}", "more than 64 MiB");
  expect_refusal("PK\x03\x04 and nothing more", "zip directory is missing");
  expect_refusal(edited([](Metadata& metadata, auto&) { metadata["format_version"] = "3"; }),
                 "format version 3, from a newer onmt");
  expect_refusal(edited([](Metadata& metadata, auto&) { metadata.clear(); }),
                 "not an onmt checkpoint");
  expect_refusal(edited([](auto&, StoredTensors& tensors) { tensors.erase("generator.bias"); }),
                 "lacks the tensor generator.bias");
  expect_refusal(edited([](auto&, StoredTensors& tensors) {
                   tensors["generator.weight"].shape = {6, 7};
                 }),
                 "has shape [6, 7], but its settings imply [7, 6]");
}

TEST_F(Formats, PytorchKeepsWeightsOptimizerAndText) {
  original.options["freeze_encoder"] = {"true"};
  const auto frozen = [](const auto& named) {
    return named.first.starts_with("encoder.") && !named.first.starts_with("encoder.embeddings");
  };
  std::erase_if(original.training->first_moments, frozen);
  std::erase_if(original.training->second_moments, frozen);
  save_pytorch(original, folder.file("m.pt"));
  const Checkpoint loaded = load_model("model", folder.file("m.pt"), LoadScope::kEverything);
  EXPECT_EQ(loaded.model, original.model);
  EXPECT_EQ(loaded.text, original.text);
  EXPECT_EQ(loaded.options.at("dropout"), original.options.at("dropout"));
  EXPECT_EQ(loaded.training->step, 20);
  EXPECT_EQ(loaded.training->adam_steps, 19);
  EXPECT_EQ(fingerprint(loaded.weights), fingerprint(original.weights));
  EXPECT_EQ(fingerprint(loaded.training->second_moments),
            fingerprint(original.training->second_moments));

  original.model.post_norm = true;
  EXPECT_THAT([&] { save_pytorch(original, path); },
              ThrowsMessage<UserError>(HasSubstr("-post_norm")));
}

TEST_F(Formats, TheAverageIsTheMean) {
  Words names;
  for (const int step : {1, 2, 3}) {
    save_checkpoint(tiny_checkpoint(step), names.emplace_back(folder.file(std::to_string(step))));
  }
  const Checkpoint average = average_models("models", names);
  EXPECT_FALSE(average.training);
  for (const auto& [name, tensor] : average.weights) {
    double sum = 0;
    for (const int step : {1, 2, 3}) sum += tiny_checkpoint(step).weights[name].floats().back();
    EXPECT_NEAR(tensor.floats().back(), sum / 3, 1e-7) << name;
  }

  ModelConfig other = tiny_model();
  other.heads = 2;
  save_checkpoint(tiny_checkpoint(1, other), names[1]);
  EXPECT_THAT([&] { average_models("models", names); },
              ThrowsMessage<UserError>(HasSubstr("heads is 3 in one and 2 in the other")));
  const Tokens tokens = {"<unk>", "<blank>", "<s>", "</s>", "x", "y", "z"};
  original.text = TextCodec::from_vocabularies(tokens, tokens).to_blobs();
  save_checkpoint(original, names[1]);
  EXPECT_THAT([&] { average_models("models", names); },
              ThrowsMessage<UserError>(HasSubstr("vocabularies differ")));
}

TEST(PickleReader, ACallBecomesARecord) {
  const Pickle pickle("\x80\x02"s + "cos\nsystem\nX\x04\0\0\0true\x85R.rest"s);
  EXPECT_EQ(pickle.root().text(), "os.system");
  EXPECT_EQ(pickle.root().item(0).text(), "true");
  EXPECT_EQ(pickle.rest(), "rest");
}

TEST(PickleReader, SurvivesCyclesAndDeepNesting) {
  const Pickle cycle("]q\0h\0a."s);
  EXPECT_EQ(&cycle.root().item(0).items(), &cycle.root().items());
  EXPECT_EQ(Pickle(")" + std::string(300'000, '\x85') + ".").root().items().size(), 1);
  EXPECT_THROW(read_json(std::string(100'000, '[')), InvalidJson);
}

}  // namespace
}  // namespace onmt::testing
