// A program written against the first release's headers. It must keep compiling as it is, and keep
// its results, whatever the headers gain.
#include <gtest/gtest.h>

#include <cmath>

#include "released_api/headers.h"
#include "support/temp_dir.h"

namespace onmt {
namespace {

// A user's back end. It overrides only what was pure in the release, so every later virtual
// function runs its default body.
template <typename Interface>
class Forwarding : public Interface {
 public:
  const DeviceInfo& info() const override { return cpu_->info(); }
  MemoryUse memory_use() const override { return cpu_->memory_use(); }
  GemmWork gemm_work() const override { return cpu_->gemm_work(); }
  void* allocate(std::size_t bytes) override { return cpu_->allocate(bytes); }
  void release(void* memory) noexcept override { cpu_->release(memory); }
  void* allocate_pinned(std::size_t bytes) override { return cpu_->allocate_pinned(bytes); }
  void release_pinned(void* memory) noexcept override { cpu_->release_pinned(memory); }
  void upload(void* to, const void* from, std::size_t n) override { cpu_->upload(to, from, n); }
  void download(void* to, const void* from, std::size_t n) override { cpu_->download(to, from, n); }
  void upload_async(void* to, const void* from, std::size_t n) override { upload(to, from, n); }
  void zero(void* device, std::size_t bytes) override { cpu_->zero(device, bytes); }
  void convert(const Span& from, const Span& to) override { cpu_->convert(from, to); }
  Backend::Fence fence() override { return cpu_->fence(); }
  void wait(Backend::Fence fence) override { cpu_->wait(fence); }
  void weights_changed() override { cpu_->weights_changed(); }

  void gemm(const GemmArgs& a) override { cpu_->gemm(a); }
  void embed(const EmbedArgs& a) override { cpu_->embed(a); }
  void embed_backward(const EmbedBackwardArgs& a) override { cpu_->embed_backward(a); }
  void add_norm(const AddNormArgs& a) override { cpu_->add_norm(a); }
  void add_norm_backward(const AddNormBackwardArgs& a) override { cpu_->add_norm_backward(a); }
  void activation(const ActivationArgs& a) override { cpu_->activation(a); }
  void activation_backward(const ActivationBackwardArgs& a) override {
    cpu_->activation_backward(a);
  }
  void rotary(const RotaryArgs& a) override { cpu_->rotary(a); }
  void pool(const PoolArgs& a) override { cpu_->pool(a); }
  void attention(const AttentionArgs& a) override { cpu_->attention(a); }
  void attention_backward(const AttentionBackwardArgs& a) override { cpu_->attention_backward(a); }
  void cached_attention(const CachedAttentionArgs& a) override { cpu_->cached_attention(a); }
  void output_loss(const OutputLossArgs& a) override { cpu_->output_loss(a); }
  void twin_loss(const TwinLossArgs& a) override { cpu_->twin_loss(a); }
  void update(const UpdateArgs& a) override { cpu_->update(a); }
  void top_k(const TopKArgs& a) override { cpu_->top_k(a); }
  void sample(const SampleArgs& a) override { cpu_->sample(a); }

 private:
  std::unique_ptr<Backend> cpu_ = make_cpu_backend(1);
};

struct UsersCard : Forwarding<GpuBackend>, BeamOperations {
  std::string new_group_id() override { return ""; }
  void join(const GpuGroup& /*group*/) override {}
  void leave() noexcept override {}
  void start_sum(const Span& /*gradients*/) override {}
  void finish_sums() override {}
  std::uint32_t sums_reached() override { return 0; }
  void advance_beams(const AdvanceBeamsArgs& /*args*/) override {}
};
static_assert(!std::is_abstract_v<UsersCard>);

struct UsersEncoder : PairEncoder {
  Drop encode(std::string_view /*source*/, std::string_view /*target*/, Random* /*random*/,
              Sided<TokenIds>& /*ids*/) const override {
    return Drop::kNone;
  }
  bool deterministic() const override { return true; }
};
static_assert(!std::is_abstract_v<UsersEncoder>);

// Two ranks that always say the same.
struct EchoCommunicator : Communicator {
  int rank() const override { return 0; }
  int size() const override { return 2; }
  void start_sum(const Span& /*gradients*/) override {}
  void finish_sums() override {}
  std::vector<std::string> all_gather(const std::string& mine) override { return {mine, mine}; }
  void while_busy(const std::function<void()>& work) override { work(); }
};

TEST(ReleasedApi, AUsersCommunicator) {
  EchoCommunicator ranks;
  Forwarding<Backend> backend;
  const Replica replica{backend, ranks, 0};
  double values[] = {1.5};
  replica.communicator.sum(values);
  EXPECT_EQ(values[0], 3);
  EXPECT_EQ(ranks.broadcast("seed"), "seed");
  ranks.require_same({{"name", "value"}});
}

TEST(ReleasedApi, ALaterDefaultReplacesAnEarlierOneButNotTheUsersChoice) {
  int width = 1;
  std::string path;
  OptionTable table;
  table.add("width", &width, "").range(1).alias("size").of_class(OptionClass::kModel);
  table.add("path", &path, "");
  table.set_default("width", {"2"});
  table.set_default("size", {"3"});
  EXPECT_EQ(width, 3);
  table.set("width", {"4"});
  table.set_default("width", {"5"});
  table.set("path", {"~/$HOME"});
  EXPECT_EQ(table.values(), (OptionValues{{"width", {"4"}}, {"path", {"~/$HOME"}}}));
}

// The loss of one pair and its gradient, with a tape of the program's own. An SGD step on that
// gradient must lower the loss.
TEST(ReleasedApi, AUsersOwnTrainingLoop) {
  Forwarding<Backend> backend;
  const Transformer model({9, 9, 1, 1, 8, 2, 0, 8}, {false, false, false, false});
  const ParamStore& store = model.store();
  const std::vector<float> flat =
      pack_tensors(store, initial_tensors(store, {0.3, false, 1}, 1), store.size());
  const Buffer master = Buffer::from_floats(backend, flat);
  const Buffer gradient = Buffer::zeroed(backend, master.bytes());
  const Weights weights = model.weights(backend, {store, master.span(DType::kF32)}, 16);
  const ParamViews gradients(store, gradient.span(DType::kF32));

  SeqPacker source, target;
  source.add(TokenIds{4, 5, 6});
  target.add_target(2, TokenIds{7, 8}, 3);
  std::vector<std::int32_t> words;
  source.write(words);
  target.write(words);

  Arena arena(backend);
  const StepInputs step{1, 1, 0.02F, 1, 0};
  OptimizerState state;
  const auto update = [&] {
    LossTotals totals;
    Tape tape(store, gradients);
    const Pass pass{backend, arena, weights, &tape, {0, 0, 0}, &step, 0};
    model.loss(pass, source.view(words.data()), target.view(words.data()),
               {.totals = &totals, .step = &step, .state = &state});
    tape.backward();
    backend.update({.master = master.span(DType::kF32),
                    .gradient = gradient.span(DType::kF32),
                    .step = &step,
                    .state = &state});
    backend.weights_changed();
    return totals.loss;
  };
  const double before = update();
  EXPECT_NEAR(before, 3 * std::log(9), 1.5);
  EXPECT_LT(update(), before - 0.05);
}

class ReleasedProgram : public ::testing::Test {
 protected:
  static constexpr const char* kSource = "a b\nb c\nc a\n";
  static constexpr const char* kTarget = "x y\ny z\nz x\n";

  void train_a_model() {
    TrainOptions options;
    OptionTable table;
    options.declare(table);
    const OptionValues given = {{"train_src", {folder_.write("src", kSource)}},
                                {"train_tgt", {folder_.write("tgt", kTarget)}},
                                {"src_vocab", {folder_.write("vocab", "a\nb\nc\nx\ny\nz\n")}},
                                {"save_model", {folder_.file("m")}},
                                {"preset", {"tiny"}},
                                {"layers", {"1"}},
                                {"hidden_size", {"16"}},
                                {"transformer_ff", {"16"}},
                                {"batch_size", {"3"}},
                                {"dropout", {"0"}},
                                {"learning_rate", {"0.02"}},
                                {"warmup_steps", {"20"}},
                                {"train_steps", {"120"}},
                                {"seed", {"1"}},
                                {"threads", {"1"}}};
    for (const auto& [name, words] : given) table.set(name, words);
    ASSERT_EQ(train(options, table), ExitStatus::kFinished);
    EXPECT_EQ(options.model.enc_layers, 1);
    EXPECT_EQ(check_training(options, table).resumes_after_step, 120);
  }

  testing::TempDir folder_;
};

TEST_F(ReleasedProgram, TrainsExportsAndTranslates) {
  train_a_model();
  EXPECT_EQ(RunFiles(folder_.file("m")).steps().back(), 120);
  export_model(load_model("model", folder_.file("m")),
               {folder_.file("m.pt"), ModelFormat::kPytorch});
  const Checkpoint saved = load_model("model", folder_.file("m.pt"));
  const TextCodec codec = TextCodec::from_blobs(saved.text);

  JobOptions job{folder_.file("src"), "", folder_.file("out")};
  job.devices.threads = 1;
  run_translate({{{saved.model, saved.weights}}, codec}, job, {});
  EXPECT_EQ(read_text_file(job.output), kTarget);
  EXPECT_EQ(evaluate_files({job.output, {folder_.file("tgt")}}).chrf.score(), 100);

  Forwarding<Backend> backend;
  Arena arena(backend);
  const Transformer model(saved.model);
  const Member member{
      &model, model.weights(backend, ParamViews::load(backend, model.store(), saved.weights), 512)};
  Engine engine(backend, arena, {member}, codec);
  const Request request{codec.encode(Side::kSource, "b c"), {}, 0};
  const Hypothesis best = engine.translate({&request, 1}, {2, 1}).front().front();
  EXPECT_EQ(codec.decode(best.ids), "y z");
}

}  // namespace
}  // namespace onmt
