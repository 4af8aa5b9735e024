//go:build linux

package clients

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

// JavaJar builds the Java client, once, and returns its jar.
func JavaJar(t testing.TB) string {
	t.Helper()
	return testenv.Product(t, "baton-client.jar", func(path string) *exec.Cmd {
		return exec.Command(testenv.Source("scripts/build-jar"), path)
	})
}

// SpringClassPath returns the jars of Debian's Spring that the client needs.
func SpringClassPath() []string {
	var jars []string
	for _, name := range []string{"spring3-core", "spring3-beans", "spring3-context", "spring3-aop", "spring3-expression", "commons-logging"} {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	return jars
}

const springASM = "spring-asm.jar"

// SpringASM returns a jar to put before Spring's. Debian's Spring has an ASM that is too old for its
// cglib, and so cannot generate classes. This is Debian's newer one, in Spring's package.
func SpringASM(t testing.TB) string {
	t.Helper()
	return testenv.Product(t, springASM, func(path string) *exec.Cmd {
		testenv.Must(t, os.WriteFile(path+".rules", []byte("rule org.objectweb.asm.** org.springframework.asm.@1\n"), 0o600))
		return exec.Command("java", "-jar", "/usr/share/java/jarjar.jar", "process", path+".rules", "/usr/share/java/asm.jar", path)
	})
}

// Java returns the command line of the Java service, which uses Spring's annotations.
func Java(t testing.TB) []string {
	t.Helper()
	return JavaProgram(t, "Scenario", SpringClassPath()...)
}

// JavaProgram compiles a class of the folder "java" against the client and these jars, once, and
// returns its command line.
func JavaProgram(t testing.TB, class string, jars ...string) []string {
	t.Helper()
	classPath := strings.Join(slices.Concat([]string{JavaJar(t)}, jars), ":")
	sources := testenv.Source("internal/testenv/clients/java")
	classes := testenv.Product(t, "classes-of-"+class, func(path string) *exec.Cmd {
		return exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-encoding", "UTF-8", "-proc:none",
			"-Xlint:all,-path,-classfile", "-Werror", "-cp", classPath, "-sourcepath", sources, "-d", path, sources+"/"+class+".java")
	})
	// These make a JVM start sooner, and leave nothing in /tmp when it is killed.
	command := []string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx128m"}
	if strings.Contains(classPath, springASM) {
		// Spring 4 defines its proxies by reflection, and with this cglib gives them constructors that do not verify. None is called.
		command = append(command, "--add-opens=java.base/java.lang=ALL-UNNAMED", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
	}
	return append(command, "-cp", classes+":"+classPath, class)
}
