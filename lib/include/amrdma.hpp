// SPDX-License-Identifier: MIT
/*
 * Optional, for C++17 with RTTI: run a lambda on a peer.
 *
 * Both sides run the same build of one program, on the same architecture. A lambda travels
 * as the hash of its type's name and the bytes of its captures, so no code address does,
 * and addresses may be randomised. Capture by value only: a pointer or a reference means
 * nothing there. Whoever may connect can run any of these lambdas, on any captures. Do not
 * load or unload a library that has such lambdas while another thread serves them.
 */
#ifndef AMRDMA_HPP
#define AMRDMA_HPP

#include <amrdma.h>
#include <cerrno>
#include <cstring>
#include <new>
#include <optional>
#include <type_traits>
#include <typeinfo>
#include <unordered_map>

namespace amrdma {

// The one handler ID that all lambdas share.
inline constexpr unsigned int lambda_id = AMRDMA_ID_MAX;

// What invoke() returns: a value, or else a negative errno.
template <typename T> struct result {
	int error;
	std::optional<T> value;
};

template <> struct result<void> {
	int error;
};

namespace detail {

using runner = void (*)(struct amrdma_call *call, const void *captures, size_t size);

// Filled before main(). A null runner marks a hash that two lambdas share.
inline std::unordered_map<uint64_t, runner> &runners()
{
	// Never destroyed: a service thread may be using it at exit.
	static auto *all = new std::unordered_map<uint64_t, runner>;

	return *all;
}

// Room for a T, which need have no default constructor.
template <typename T> struct bytes_of {
	alignas(T) unsigned char bytes[sizeof(T)] = {};

	T &get()
	{
		return *std::launder(reinterpret_cast<T *>(bytes));
	}
};

template <typename F> struct lambda {
	using type = std::invoke_result_t<F &>;

	static_assert(std::is_class_v<F>, "pass a lambda: a function's address cannot travel");
	static_assert(std::is_trivially_copyable_v<F>, "the captures must be trivially copyable");
	static_assert(std::is_void_v<type> ||
			      (std::is_trivially_copyable_v<type> && !std::is_pointer_v<type>),
		      "the result must be void, or trivially copyable and no pointer");

	static constexpr size_t size = std::is_empty_v<F> ? 0 : sizeof(F);

	static void run(struct amrdma_call *call, const void *captures, size_t length)
	{
		bytes_of<F> function;

		if (length != size) {
			amrdma_reply_error(call, -EPROTO);
			return;
		}
		std::memcpy(function.bytes, captures, size);
		if constexpr (std::is_void_v<type>) {
			function.get()();
		} else {
			bytes_of<type> value;

			new (value.bytes) type(function.get()());
			amrdma_reply(call, value.bytes, sizeof(value.bytes));
		}
	}

	// FNV-1a. The compiler numbers a function's lambdas, so their names differ.
	static uint64_t hash()
	{
		uint64_t value = 0xcbf29ce484222325;

		for (const char *at = typeid(F).name(); *at; at++)
			value = (value ^ static_cast<unsigned char>(*at)) * 0x100000001b3;
		return value;
	}

	static uint64_t enrol() noexcept
	{
		auto place = runners().try_emplace(hash(), run).first;

		if (place->second && place->second != run)
			place->second = nullptr;
		return place->first;
	}

	// Naming this anywhere in a program makes all of its processes know the lambda.
	static inline const uint64_t id = enrol();
};

template <typename F> struct payload {
	static constexpr size_t size = sizeof(uint64_t) + lambda<F>::size;
	unsigned char bytes[size];

	// Returns -ENOTUNIQ if static functions of two files have one name, and each a lambda.
	int fill(const F &function)
	{
		// Not its value, since a global's constructor may get here before that is set.
		static const uint64_t id = (static_cast<void>(&lambda<F>::id), lambda<F>::enrol());
		static const runner &known = runners().at(id);

		std::memcpy(bytes, &id, sizeof(id));
		std::memcpy(bytes + sizeof(uint64_t), &function, lambda<F>::size);
		return known ? 0 : -ENOTUNIQ;
	}
};

inline void dispatch(struct amrdma_call *call, const void *data, size_t size, void *) noexcept
{
	uint64_t id = 0;

	if (size >= sizeof(id))
		std::memcpy(&id, data, sizeof(id));
	auto found = runners().find(id);

	if (size < sizeof(id) || found == runners().end() || !found->second) {
		amrdma_reply_error(call, -ENOSYS);
		return;
	}
	try {
		found->second(call, static_cast<const char *>(data) + sizeof(id), size - sizeof(id));
	} catch (...) {
		amrdma_reply_error(call, -EREMOTEIO);
	}
}

} // namespace detail

// Has an endpoint run its peers' lambdas, as handlers. Returns as amrdma_register().
inline int serve_lambdas(struct amrdma_endpoint *ep)
{
	return amrdma_register(ep, lambda_id, detail::dispatch, nullptr);
}

/*
 * Has the peer run a lambda, and does not wait. The completion gets -ENOSYS if the peer has
 * no such lambda, and -EREMOTEIO if it throws; a lambda cannot fail unheard, which is why
 * one is needed. Returns as amrdma_request(), or -ENOTUNIQ.
 */
template <typename F>
int call(struct amrdma_peer *peer, const F &function, struct amrdma_completion *done)
{
	detail::payload<F> payload;
	int error = payload.fill(function);

	return error ? error :
		       amrdma_request(peer, lambda_id, payload.bytes, payload.size, nullptr, 0, done);
}

// The same, but waits for the result. Its errors are those of call() and of amrdma_invoke().
template <typename F>
auto invoke(struct amrdma_peer *peer, const F &function, int timeout_ms = -1)
{
	using type = typename detail::lambda<F>::type;
	constexpr bool is_void = std::is_void_v<type>;
	detail::bytes_of<std::conditional_t<is_void, char, type>> value;
	constexpr int size = is_void ? 0 : sizeof(value.bytes);
	detail::payload<F> payload;
	result<type> outcome{};

	outcome.error = payload.fill(function);
	if (outcome.error)
		return outcome;
	int length = amrdma_invoke(peer, lambda_id, payload.bytes, payload.size, value.bytes, size,
				   timeout_ms);

	if (length != size)
		outcome.error = length < 0 ? length : -EPROTO;
	else if constexpr (!is_void)
		outcome.value.emplace(value.get());
	return outcome;
}

} // namespace amrdma

#endif
