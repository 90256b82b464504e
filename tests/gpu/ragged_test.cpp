// The kernels that describe packed sentences to cuDNN.
#include "kernels/ragged.h"

#include <gmock/gmock.h>

#include "backend/cuda/queue.h"
#include "gpu/virtual_card.h"
#include "onmt/backend/buffer.h"

namespace onmt {
namespace {

using testing::ElementsAre;

class Ragged : public testing::Test {
 protected:
  template <typename T>
  T* upload(const std::vector<T>& values) {
    Buffer& buffer = buffers_.emplace_back(Buffer::on_device(*backend_, values.size() * sizeof(T)));
    backend_->upload(buffer.data(), values.data(), buffer.bytes());
    return buffer.as<T>();
  }
  template <typename T>
  std::vector<T> download(const T* device, int count) {
    queue_.synchronize();
    std::vector<T> values(count);
    backend_->download(values.data(), device, count * sizeof(T));
    return values;
  }

  std::unique_ptr<GpuBackend> backend_ = open_virtual_card({});
  cuda::Queue queue_;
  std::vector<Buffer> buffers_;
  // Sentences of 2 and 3 tokens in 8 rows.
  SeqLayout layout_{.rows = 8,
                    .offsets = upload<std::int32_t>({0, 2, 5, 5, 5, 5, 5, 5, 5}),
                    .sentence = upload<std::int32_t>({0, 0, 1, 1, 1, -1, -1, -1})};
};

TEST_F(Ragged, SentencesBeyondTheBatchAreEmpty) {
  const kernels::RaggedArgs args{.layout = layout_,
                                 .sentences = 16,
                                 .strides = {24, 0, 0, 0, 1 << 30},
                                 .lengths = upload(std::vector<std::int32_t>(16, -1)),
                                 .starts = upload(std::vector<std::int64_t>(5 * 17, -1)),
                                 .pitch = 17};
  kernels::describe_ragged(args, queue_.stream());
  EXPECT_THAT(download(args.lengths, 3), ElementsAre(2, 3, 0));
  EXPECT_THAT(download(args.lengths + 3, 13), testing::Each(0));
  EXPECT_THAT(download(args.starts, 4), ElementsAre(0, 48, 120, 120));
  EXPECT_THAT(download(args.starts + 4 * 17 + 16, 1), ElementsAre(std::int64_t{5} << 30));
}

TEST_F(Ragged, OnlyPaddingRowsAreZeroed) {
  float* values = upload(std::vector<float>(8 * 16, 1));
  kernels::zero_padding_rows({values, DType::kF32, 8, 8, 16}, layout_, queue_.stream());
  const std::vector<float> after = download(values, 8 * 16);
  for (int i = 0; i < 8 * 16; ++i) EXPECT_EQ(after[i], i / 16 >= 5 && i % 16 < 8 ? 0 : 1) << i;
}

}  // namespace
}  // namespace onmt
