// Uses each of kfarm's headers that stand on libcu++.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
#if __cplusplus >= 201703L
#include <optional>
#endif

using namespace std;

static_assert(std::is_same<std::conditional<true, int, float>::type, int>::value, "");
static_assert(std::numeric_limits<short>::max() == 32767, "");
static_assert(std::tuple_size<std::tuple<int, int>>::value == 2, "");

__global__ void k(float *x) {
    std::array<float, 2> both = {{x[0], x[1]}};
    std::swap(both[0], both[1]);
    auto pair = std::make_pair(std::move(both[0]), std::plus<float>()(both[1], 1));
    x[0] = std::get<1>(std::make_tuple(1, pair.first)) + sqrt(x[2]) + std::max(x[3], x[4]);
    x[1] = std::abs(std::complex<float>(x[5], x[6])) + std::sqrt(x[7]) + std::pow(x[8], 2);
    x[3] = x[3] ? -INFINITY : NAN;
#if __cplusplus >= 201703L
    static_assert(std::is_integral_v<std::decay_t<const int &>>);
    auto [first, second] = pair;
    x[2] = std::optional<float>(first).value_or(second);
#endif
}
