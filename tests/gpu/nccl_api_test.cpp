// Holds our declarations of NCCL's interface to the vendor's header.
#include "backend/cuda/vendor/nccl_api.h"

#include <gtest/gtest.h>

#if __has_include(<nccl.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <climits>

// C functions of one name would clash even across namespaces.
#define ncclAllGather vendorAllGather
#define ncclReduceScatter vendorReduceScatter
#define ncclAllReduce vendorAllReduce
#define ncclCommAbort vendorCommAbort
#define ncclCommGetAsyncError vendorCommGetAsyncError
#define ncclCommInitAll vendorCommInitAll
#define ncclCommInitRankConfig vendorCommInitRankConfig
#define ncclGetErrorString vendorGetErrorString
#define ncclGetUniqueId vendorGetUniqueId
namespace vendor {
#include <nccl.h>
const ncclConfig_t kConfig = NCCL_CONFIG_INITIALIZER;
}  // namespace vendor
#undef ncclAllGather
#undef ncclReduceScatter
#undef ncclAllReduce
#undef ncclCommAbort
#undef ncclCommGetAsyncError
#undef ncclCommInitAll
#undef ncclCommInitRankConfig
#undef ncclGetErrorString
#undef ncclGetUniqueId

TEST(NcclApi, AgreesWithTheVendorsHeader) {
  EXPECT_EQ(+ncclSuccess, +vendor::ncclSuccess);
  EXPECT_EQ(+ncclUnhandledCudaError, +vendor::ncclUnhandledCudaError);
  EXPECT_EQ(+ncclInvalidUsage, +vendor::ncclInvalidUsage);
  EXPECT_EQ(+ncclInProgress, +vendor::ncclInProgress);
  EXPECT_EQ(+ncclFloat32, +vendor::ncclFloat32);
  EXPECT_EQ(+ncclBfloat16, +vendor::ncclBfloat16);
  EXPECT_EQ(+ncclSum, +vendor::ncclSum);
  EXPECT_EQ(sizeof(ncclUniqueId), sizeof(vendor::ncclUniqueId));
  EXPECT_EQ(ncclConfig_t().magic, vendor::kConfig.magic);
  EXPECT_EQ(ncclConfig_t().version, NCCL_VERSION(2, 14, 0));
  EXPECT_EQ(offsetof(ncclConfig_t, version), offsetof(vendor::ncclConfig_t, version));
  EXPECT_EQ(offsetof(ncclConfig_t, blocking), offsetof(vendor::ncclConfig_t, blocking));
}
#endif
