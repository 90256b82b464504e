// The parsers that are fuzzed, and their seeds.
#include "fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include "checkpoint/native/safetensors.h"
#include "checkpoint/tiny_checkpoint.h"
#include "checkpoint/torch/pickle.h"
#include "checkpoint/torch/zip.h"
#include "cli/options/config_file.h"
#include "onmt/text/line_reader.h"
#include "support/temp_dir.h"
#include "text/subword/spm_spec.h"

namespace onmt::testing {
namespace {

using namespace std::string_literals;

// Gives bytes a path, without a disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(memfd_create("input", 0)) {
    require(write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes), "no memory file");
  }
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_;
};

void use(const TextCodec& codec) {
  codec.decode(codec.encode(Side::kTarget, "a größer Wort"));
}

void parse_model(std::string_view bytes) {
  const Checkpoint checkpoint =
      load_model("model", MemoryFile(bytes).path(), LoadScope::kEverything);
  fingerprint(checkpoint.weights);  // reads every byte
  use(TextCodec::from_blobs(checkpoint.text));
}

// A SentencePiece model, or else BPE codes.
void parse_subwords(std::string_view bytes) {
  if (SpmSpec spec; spec.parse(bytes)) {
    require(SpmSpec().parse(spec.serialize()), "a SentencePiece model cannot be read back");
    return;
  }
  static const TextCodec words = TextCodec::from_blobs(tiny_checkpoint(1).text);
  const MemoryFile file(bytes);
  use(words.overridden({{"transforms", {"bpe"}},
                        {"src_subword_model", {file.path()}},
                        {"tgt_subword_model", {file.path()}}}));
}

void parse_tokenizer(std::string_view bytes) {
  static const TempDir folder;
  folder.write("tokenizer.json", bytes);
  use(TextCodec::from_blobs(TextCodec::from_hugging_face(folder.path()).to_blobs()));
}

void parse_pickle(std::string_view bytes) {
  const Pickle pickle(bytes);
}

void parse_config(std::string_view bytes) {
  read_config(MemoryFile(bytes).path());
}

void parse_corpus(std::string_view bytes) {
  const MemoryFile file(bytes);
  LineReader reader(file.path(), bytes.size() % 2 == 0 ? BadLines::kRepair : BadLines::kRefuse);
  for (std::string_view line; reader.next(line);) {
    require(line.size() <= kMaxLineBytes && line.find('\n') == line.npos, "a bad line got through");
  }
}

void parse_vocabulary_file(std::string_view bytes) {
  make_vocabulary(parse_vocabulary(bytes, "vocabulary", 2), {"<unk>", "<blank>"}, 10, 8);
}

// Without checksums, which would stop every mutation at the door.
std::vector<std::string> safetensors_seeds() {
  const TempDir folder;
  Checkpoint checkpoint = tiny_checkpoint(3);
  checkpoint.training->second_moments.clear();
  checkpoint.sentence_head = {.max_tokens = 8};
  save_checkpoint(checkpoint, folder.file("saved"));
  const SafetensorsFile file(folder.file("saved"));
  Metadata metadata = file.metadata();
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with("checksum"); });
  write_safetensors(folder.file("seed"), metadata, file.tensors());
  return {read_file(folder.file("seed"))};
}

// A zip file, and its contents in PyTorch's older format, which has no checksums.
std::vector<std::string> pytorch_seeds() {
  const TempDir folder;
  save_pytorch(tiny_checkpoint(3), folder.file("saved"));
  const std::string zip = read_file(folder.file("saved"));
  const std::map<std::string, ZipEntry> entries = index_zip(zip);
  const std::string_view document = entries.at("archive/data.pkl").bytes;
  const Pickle pickle(document);
  const Value keys = Value::list();
  std::string storages;
  for (const Value& id : pickle.persistent_ids()) {
    const std::int64_t elements = id.item(4).integer();
    keys.items().push_back(id.item(2));
    storages.append(reinterpret_cast<const char*>(&elements), sizeof elements);
    storages.append(entries.at("archive/data/" + id.item(2).text()).bytes);
  }
  const std::string magic = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
  return {zip, magic + to_pickle(1001) + to_pickle(Value::dict()) + std::string(document) +
                   to_pickle(keys) + storages};
}

std::vector<std::string> pickle_seeds() {
  const Value object = Value::object("argparse.Namespace", {1, Value::tuple({true, 0.5})});
  object.set("list", Value::list({"text", INT64_MAX, Value()}));
  return {to_pickle(object), "\x80\x04\x8c\1a\x94\x8c\1b\x93)\x81q\1}K\1h\1sb."s};
}

std::vector<std::string> config_seeds() {
  return {"data:\n  a: &x {path_src: s, weight: 2}\n  valid: *x\ndropout: [0.1, 2e-1]\nseed: ~\n",
          "\xef\xbb\xbftransforms:\r\n  - bpe\r\nsrc_onmttok_kwargs: \"{'mode': 'none'}\"\r\n"};
}

std::vector<std::string> corpus_seeds() {
  return {"\xef\xbb\xbfone\r\n\nzwei \xc3\xb6", "\xff\xfeo\0\n\0\x3d\xd8\0\xde"s,
          "\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\xe4\x02\0\x07\xa1\xea\xdd\x02\0\0\0"s,
          "\x28\xb5\x2f\xfd\x20\x02\x11\0\0a\n"s};
}

std::vector<std::string> subwords_seeds() {
  const SpmSpec spec{.pieces = {{"<unk>", 0, SpmSpec::Type::kUnknown}, {"a", -1}, {"▁W", -2}}};
  return {spec.serialize(), "#version: 0.2\nW o\nr t</w>\nö ß\nWo rt</w>\n", "W o\nt </w>\n"};
}

std::vector<std::string> tokenizer_seeds() {
  return {R"({"normalizer": {"type": "BertNormalizer", "lowercase": true}, "model": {
            "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
            "vocab": {"[UNK]": 0, "[PAD]": 1, "[CLS]": 2, "[SEP]": 3, "wo": 4, "##rt": 5}},
            "added_tokens": [{"id": 6, "content": "a"}]})",
          R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": ""},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Metaspace"}]},
            "model": {"unk_id": 3, "vocab": [["<s>", 0], ["<pad>", 0], ["</s>", 0], ["<unk>", 0],
            ["▁a", -1.5], ["t", -2]]}})"};
}

std::vector<std::string> vocabulary_seeds() {
  return {"the\t12\n<unk> 3\nrare\t1\n", "a\nb c\n<blank>\n"};
}

}  // namespace

bool FuzzTarget::accepts(std::string_view bytes) const {
  try {
    parse(bytes);
    return true;
  } catch (const UserError&) {
    return false;
  }
}

std::vector<FuzzTarget> fuzz_targets() {
  std::vector<FuzzTarget> targets = {{"safetensors", parse_model, safetensors_seeds},
                                     {"pytorch", parse_model, pytorch_seeds},
                                     {"pickle", parse_pickle, pickle_seeds},
                                     {"config", parse_config, config_seeds},
                                     {"corpus", parse_corpus, corpus_seeds},
                                     {"vocabulary", parse_vocabulary_file, vocabulary_seeds},
                                     {"subwords", parse_subwords, subwords_seeds},
                                     {"tokenizer", parse_tokenizer, tokenizer_seeds}};
  for (FuzzTarget& target : pair_targets()) targets.push_back(std::move(target));
  return targets;
}

}  // namespace onmt::testing
